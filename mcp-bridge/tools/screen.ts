import type { Toolbox } from "../toolbox.js";

export function addScreenTools(_toolbox: Toolbox): void {}
