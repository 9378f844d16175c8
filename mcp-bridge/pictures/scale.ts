/** A worker thread that scales a PNG down. */
import { parentPort, workerData } from "node:worker_threads";
import { PNG } from "pngjs";
import { encodePng, scaleToFit } from "../../daemon/base/pixels.js";

export interface ScaleRequest {
  bytes: Uint8Array;
  mimeType: string;
}

export interface Scaled {
  bytes: Uint8Array;
  width: number;
  height: number;
}

function scale({ bytes }: ScaleRequest): Scaled {
  const source = PNG.sync.read(Buffer.from(bytes));
  const whole = { x: 0, y: 0, width: source.width, height: source.height };
  return scaleToFit(source, whole, (pixels) => encodePng(pixels, source.alpha));
}

parentPort?.postMessage(scale(workerData as ScaleRequest));
