import type { Toolbox } from "../toolbox.js";

export function addForwardTools(_toolbox: Toolbox): void {}
