import t from "tap";
import { needs } from "../support/needs.js";
import { likeGit, likeRsync } from "./sync-trees.js";
import { needsGnu } from "./twin-trees.js";

t.test("generated trees end as with rsync -a, and a dry run foretells it", needsGnu, (t) => likeRsync(t, 100));

t.test("what git lists is sent, and what it ignores is never deleted", needs("git"), (t) => likeGit(t, 60));
