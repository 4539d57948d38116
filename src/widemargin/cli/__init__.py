"""The command line. Nothing heavy is imported until the arguments have been understood."""
