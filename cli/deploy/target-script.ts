/**
 * The shell script that receives a build, over ssh or `exec`. It describes its machine, takes the installer, unpacks the
 * rest of its input and runs the installer on that. One session does it all, so that ssh asks for a password once.
 * It removes the state folder only if that is empty: it may learn of a lost link hours later, after another run.
 * The sender waits for a line before each part, since `head` may read more than it passes on.
 */
import { shellQuote } from "../../daemon/base/text.js";
import { findNodeScript } from "../../daemon/control.js";
import { LINE_MARK } from "../installer/protocol.js";

/** Means the same to bash, fish and csh. The script is the first line of its input, and `purpose` is for the audit trail. */
export function receiveCommand(purpose: string): string {
  return `exec sh -c 'read -r script && eval "$(printf %b "$script")"' ${purpose}`;
}

/** Each of these parts sets `$home`, the state folder, and perhaps `$node`. */
export const LOCATE = {
  login: "home=${MESH_HOME:-$HOME/.mesh}",

  given: (home: string, node: string): string => `home=${shellQuote(home)} node=${shellQuote(node)}`,

  /** Release 0.3.0 does not say, but it is the parent of its commands. */
  parent: String.raw`if [ -d /proc/$PPID ]; then
  node=$(readlink /proc/$PPID/exe)
  home=$(tr '\0' '\n' </proc/$PPID/environ | sed -n 's/^MESH_HOME=//p')
  cd -P /proc/$PPID/cwd
else
  node=$(ps -ww -o comm= -p $PPID)
  home=$(ps -Eww -o command= -p $PPID | sed -n 's/.* MESH_HOME=//p' | sed 's/ [A-Za-z_][A-Za-z0-9_]*=.*//')
fi
[ -n "$home" ] || home=$HOME/.mesh`,
};

/** The first line of the command's input. */
export function scriptLine(locate: string): string {
  const script = `node= made=
${locate}
case $home in "~"*) home=$HOME\${home#?} ;; /*) ;; *) home=$PWD/$home ;; esac
say() { printf '\\n${LINE_MARK}%s\\n' "$*"; }
${findNodeScript()}
if ! is_node "$node"; then
  for node in "$home"/app/node-v*; do :; done
  is_node "$node" || find_node
fi
say system "$(uname -sm)" "$(ldd /bin/sh 2>&1 | grep -q musl && echo musl)"
say home "$home"
say node "$node"
say tar "$(command -v tar)"
say has $(ls "$home/app" 2>/dev/null)
say ready
read -r size task || exit

incoming=$home/app/incoming-$$
[ -e "$home" ] || made=$home
finish() {
  status=$?
  rm -rf "$incoming"
  [ $status = 0 ] || rmdir "$home/app" \${made:+"$made"} 2>/dev/null
  exit $status
}
trap finish EXIT
trap : HUP INT PIPE TERM
(umask 077 && mkdir -p "$incoming") && head -c "$size" >"$incoming/installer.cjs" || exit
[ "$task" = add ] || "$node" "$incoming/installer.cjs" "$home" $$ </dev/null || exit
say waiting
tar -xzomf - -C "$incoming" || exit
if [ -f "$incoming/node" ]; then
  node=$incoming/node
  is_node "$node" || { say unfit; exit 1; }
fi
"$node" "$incoming/installer.cjs" "$home" </dev/null
exit`;
  return `${script.replaceAll("\\", "\\\\").replaceAll("\n", "\\n")}\n`;
}
