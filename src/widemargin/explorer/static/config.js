// The server's datasets, models and palette, fetched once.

import { postMessage } from "./api.js";
import { showNotice } from "./dom.js";

export const config = await postMessage("config");
if (config.error) {
  showNotice(config.error, true);
  throw new Error(config.error);
}

export const getClassColor = (classIndex) => config.palette[classIndex % config.palette.length];
