// What must hold whatever carries the streams between two machines.
import { freePort } from "./machine.js";
import { until, untilGone } from "./wait.js";

const FETCH = `const [url, init] = process.argv.slice(1);
fetch(url, JSON.parse(init)).then((reply) => reply.text()).then(console.log);`;

/** A REST call that also reaches a machine in another network. */
async function call(machine, method, path, body) {
  if (machine.prefix.length === 0) return machine.call(method, path, body);
  const { url, token } = machine.daemon;
  const init = { method, headers: { authorization: `Bearer ${token}` }, body: JSON.stringify(body) };
  return JSON.parse(
    (await machine.spawn([process.execPath, "-e", FETCH, url + path, JSON.stringify(init)]).done).stdout,
  );
}

/** `a` drives `b`, or else itself. `hasLane` says whether large streams should leave the link. */
export async function meetsContract(t, { a, b = a, hasLane }) {
  const onB = (method, path, body) => call(a, method, `/v1/machines/${b.name}/${path}`, body);
  await a.sh("(head -c 3000000 /dev/urandom; seq 500000) >data");

  const echo = `mesh exec ${b.name} 'cat; exit 3' <data | cmp - data; echo "\${PIPESTATUS[@]}"`;
  t.equal((await a.sh(echo)).stdout, "3 0\n", "a pipe, both ways at once");
  const roundTrip = `mesh cp data ${b.name}:there && mesh mv ${b.name}:there back && cmp data back`;
  t.equal((await a.sh(roundTrip)).code, 0, "transfers");

  const port = await freePort();
  const server = `net.createServer({ allowHalfOpen: true }, (s) => s.pipe(s)).listen(${port}, "127.0.0.1", () => console.log("up"))`;
  await b.spawn([process.execPath, "-e", server]).waitFor(/up/);
  t.equal((await a.sh(`mesh pipe ${b.name} ${port} <data | cmp - data`)).code, 0, "a port");

  const ended = (await call(b, "GET", "/v1/audit")).entries.filter(
    ({ action, outcome }) => /^(exec|transfer)/.test(action) && outcome !== "started",
  );
  const carriers = [...new Set(ended.map(({ detail }) => detail.lane ?? false))];
  t.strictSame(carriers, [hasLane], "the audit trail shows the carrier");

  const forward = await call(a, "POST", "/v1/forwards", { machine: b.name, port, localPort: 0 });
  const client = `process.stdin.pipe(net.connect(${forward.localPort}, "127.0.0.1")).pipe(process.stdout)`;
  t.equal((await a.sh(`'${process.execPath}' -e '${client}' <data | cmp - data`)).code, 0, "a forward");

  await onB("POST", "files/write", { path: "note", content: "né\n" });
  await onB("POST", "files/edit", { path: "note", oldText: "né", newText: "née" });
  t.strictSame([(await onB("GET", "files/read?path=note")).content, b.read("note")], ["née\n", "née\n"], "a file");

  const { id } = await onB("POST", "terminals", { command: 'read word; echo "got $word"; exec sleep 300' });
  await onB("POST", `terminals/${id}/input`, { data: "it\r" });
  t.match((await onB("GET", `terminals/${id}/output?waitFor=got%20it&timeoutMs=30000`)).output, "got it", "a terminal");
  await onB("DELETE", `terminals/${id}`);

  const { jobId } = await onB("POST", "jobs", { command: "echo logged; exit 4" });
  t.equal((await onB("GET", `jobs/${jobId}?waitSec=40`)).exitCode, 4, "a job");
  t.equal((await onB("GET", `jobs/${jobId}/logs`)).content, "logged\n");

  const flood = a.start(["exec", "-n", b.name, "echo $$ >pid; exec cat /dev/urandom"], { keep: false });
  let received = 0;
  flood.stdout.on("data", (chunk) => (received += chunk.length));
  await until("the flood", () => received > 3_000_000);
  // The output backs up meanwhile, which spares the processor.
  flood.stdout.pause();
  await b.ok("allow", a === b ? "local" : "a", "none");
  flood.stdout.resume();
  t.equal((await flood.done).code, 255, "a withdrawn right ends it");
  await untilGone(await b.pidFrom("pid"));
}
