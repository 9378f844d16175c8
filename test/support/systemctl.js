// A stand-in for systemd's user manager, which cannot run here.
export const UNIT = ".config/systemd/user/mesh.service";

/** Runs the unit's own command with the unit's own variables. */
const SYSTEMCTL = `#!/bin/bash
cd; [ -e "refuse-$2" ] && { echo "Failed to $2" >&2; exit 1; }
stop() { [ -s pid ] && kill "$(cat pid)" && while grep -qs ') [^Z]' "/proc/$(cat pid)/stat"; do sleep 0.02; done; rm -f pid; }
case $2 in
  enable) touch enabled ;;
  disable) rm enabled; stop ;;
  is-enabled) [ -e enabled ] ;;
  is-active) [ -s pid ] ;;
  restart)
    [ -e break-second ] && { mv break-second refuse-restart; exit; }
    stop
    eval "env -i HOME=$HOME $(sed -n 's/^Environment=//p' ${UNIT} | tr '\\n' ' ') $(sed -n 's/^ExecStart=//p' ${UNIT}) &" &>/dev/null
    echo $! >pid ;;
esac
`;

export function withSystemctl(machine) {
  machine.write("../bin/systemctl", SYSTEMCTL, { mode: 0o755 });
  machine.write("../bin/loginctl", "#!/bin/sh\necho Linger=no\n", { mode: 0o755 });
  return machine;
}
