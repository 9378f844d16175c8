/** Scales a picture down to what a model can be shown. It is slow, so it is for worker threads. */
import { PNG } from "pngjs";
import { MODEL_PICTURE } from "./limits.js";

/** Four bytes a pixel: red, green, blue and alpha. */
export interface Pixels {
  width: number;
  height: number;
  data: Buffer;
}

interface Area {
  x: number;
  y: number;
  width: number;
  height: number;
}

export function scaleToFit(
  source: Pixels,
  area: Area,
  encode: (pixels: Pixels) => Buffer,
  limits: { edge: number; bytes: number } = MODEL_PICTURE,
): { bytes: Buffer; width: number; height: number } {
  let scale = Math.min(1, limits.edge / Math.max(area.width, area.height));
  for (;;) {
    const width = Math.max(1, Math.round(area.width * scale));
    const height = Math.max(1, Math.round(area.height * scale));
    const bytes = encode(resample(source, area, width, height));
    if (bytes.length <= limits.bytes) return { bytes, width, height };
    scale *= 0.95 * Math.sqrt(limits.bytes / bytes.length);
  }
}

/** Without `hasAlpha` the fourth byte is ignored, since a capture may leave anything in it. */
export function encodePng({ width, height, data }: Pixels, hasAlpha = false): Buffer {
  if (!hasAlpha) for (let at = 3; at < data.length; at += 4) data[at] = 255;
  const png = Object.assign(new PNG(), { width, height, data });
  return PNG.sync.write(png, { colorType: hasAlpha ? 6 : 2, deflateStrategy: 0, deflateLevel: 6 });
}

/** Each pixel is the mean of those that it covers, so that thin strokes of text fade and do not vanish. */
function resample(source: Pixels, area: Area, width: number, height: number): Pixels {
  const data = Buffer.alloc(width * height * 4);
  for (let y = 0; y < height; y++) {
    const top = area.y + Math.floor((y * area.height) / height);
    const bottom = area.y + Math.ceil(((y + 1) * area.height) / height);
    for (let x = 0; x < width; x++) {
      const left = area.x + Math.floor((x * area.width) / width);
      const right = area.x + Math.ceil(((x + 1) * area.width) / width);
      for (let channel = 0; channel < 4; channel++) {
        let sum = 0;
        for (let row = top; row < bottom; row++) {
          for (let column = left; column < right; column++)
            sum += source.data[(row * source.width + column) * 4 + channel] ?? 0;
        }
        data[(y * width + x) * 4 + channel] = Math.round(sum / ((bottom - top) * (right - left)));
      }
    }
  }
  return { width, height, data };
}
