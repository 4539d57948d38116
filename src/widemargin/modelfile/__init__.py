"""The model file: a ZIP of JSON and arrays. docs/model-file.md defines its fields."""
