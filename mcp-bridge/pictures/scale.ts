/** A worker thread that scales a PNG or a JPEG down. */
import { parentPort, workerData } from "node:worker_threads";
import jpeg from "jpeg-js";
import { PNG } from "pngjs";
import { encodePng, scaleToFit, type Pixels } from "../../daemon/base/pixels.js";

export interface ScaleRequest {
  bytes: Uint8Array;
  mimeType: string;
}

export interface Scaled {
  bytes: Uint8Array;
  width: number;
  height: number;
}

const JPEG_QUALITY = 85;
const JPEG_MEMORY_MB = 1024;

function scale({ bytes, mimeType }: ScaleRequest): Scaled {
  const whole = ({ width, height }: Pixels) => ({ x: 0, y: 0, width, height });
  if (mimeType === "image/png") {
    const source = PNG.sync.read(Buffer.from(bytes));
    return scaleToFit(source, whole(source), (pixels) => encodePng(pixels, source.alpha));
  }
  const source = jpeg.decode(bytes, { maxMemoryUsageInMB: JPEG_MEMORY_MB });
  // The source's Exif data goes with it, since that says which way up a photograph is.
  return scaleToFit(
    source,
    whole(source),
    (pixels) => jpeg.encode({ ...source, ...pixels, comments: [] }, JPEG_QUALITY).data,
  );
}

parentPort?.postMessage(scale(workerData as ScaleRequest));
