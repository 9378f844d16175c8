/** The part of a tree that one pass of a sync covers: these names in a folder, or all of it when undefined. */
export type Scope = Map<string, Scope> | undefined;

/** `paths` are relative to the top, and each is covered with all that is in it. The empty path is the top. */
export function scopeOf(paths: string[] | undefined): Scope {
  if (!paths || paths.includes("")) return undefined;
  const top: Scope = new Map();
  for (const path of paths) {
    const names = path.split("/");
    let scope: Scope = top;
    for (const name of names.slice(0, -1)) {
      if (scope && !scope.has(name)) scope.set(name, new Map());
      scope = scope?.get(name);
    }
    scope?.set(names.at(-1) ?? "", undefined);
  }
  return top;
}

export function childOf(relative: string, name: string): string {
  return relative === "" ? name : `${relative}/${name}`;
}
