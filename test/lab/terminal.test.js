import t from "tap";
import { needsRoot } from "../support/needs.js";
import { sitDown } from "../support/tmux.js";
import { timed } from "../support/wait.js";
import { Lab } from "./lab.js";

t.test("under a flood on a 256 kbit/s link, Ctrl-C gives the prompt back", needsRoot("nft", "tmux"), async (t) => {
  const lab = new Lab(t, { singlePackets: true });
  const [laptop, atlas] = await Promise.all(["laptop", "atlas"].map((name) => lab.machine(name).up()));
  await laptop.admit(atlas);
  atlas.write(".bash_profile", "PS1='atlas$ '");
  laptop.space.nft(`table ip slow { chain in { type filter hook input priority 0;
    iifname eth0 limit rate over 32 kbytes/second burst 4 kbytes drop; }; }`);
  const seat = await sitDown(t, laptop);
  await seat.enter("mesh shell atlas");
  await seat.shows(/atlas\$/);
  await seat.enter("yes | cat -n");
  await seat.shows(/^ *\d{5}\s+y/m);
  await seat.keys("C-c");
  const [ms, prompt] = await timed(() => seat.shows(/atlas\$/));
  t.ok(prompt, `after ${Math.round(ms)} ms`);
});
