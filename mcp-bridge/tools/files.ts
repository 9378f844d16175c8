import type { Toolbox } from "../toolbox.js";

export function addFileTools(_toolbox: Toolbox): void {}
