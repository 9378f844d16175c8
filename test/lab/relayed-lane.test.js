import { execFileSync } from "node:child_process";
import t from "tap";
import { needsRoot } from "../support/needs.js";
import { until } from "../support/wait.js";
import { Lab, needsLab, startSites } from "./lab.js";

/** A pipe from `a` to `b` that flows until `stop`, which checks that every byte came back. */
function startFlow(t, a) {
  const source = "until [ -e stop ]; do head -c 100000 /dev/urandom; sleep 0.02; done";
  const pipe = a.sh(`${source} | tee sent | mesh exec b cat >back && cmp sent back`);
  return async () => {
    a.write("stop", "");
    t.match(await pipe, { code: 0, stderr: /^$/ }, "nothing was lost or repeated");
  };
}

/** The bytes that `machine` has sent on its TCP connections to `address`. */
function sentByTcp(machine, address) {
  const counts = machine.space
    .run("ss", "-Htni", "state", "established", "dst", address)
    .matchAll(/bytes_acked:(\d+)/g);
  return [...counts].reduce((sum, [, count]) => sum + Number(count), 0);
}

const connections = (machine, address) =>
  machine.space.run("ss", "-Htn", "state", "established", "dst", address).split("\n").length - 1;

for (const how of ["its own certificate", "a reverse proxy"]) {
  t.test(
    `pairing and a lane, through a relay with TLS from ${how}`,
    needsRoot("nft", "openssl", "nginx"),
    async (t) => {
      const lab = new Lab(t);
      const hub = lab.machine("hub");
      const [cert, key] = [hub.path("cert.pem"), hub.path("key.pem")];
      const request = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=relay -addext subjectAltName=IP:${hub.address}`;
      execFileSync("openssl", [...request.split(" "), "-out", cert, "-keyout", key], { stdio: "ignore" });
      const env = { NODE_EXTRA_CA_CERTS: cert };
      Object.assign(hub.env, env);
      if (how === "a reverse proxy") {
        const temp = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(
          (name) => `${name}_temp_path ${hub.home};`,
        );
        const config = `daemon off; master_process off; pid ${hub.path("pid")}; events {}
        http { access_log off; ${temp.join(" ")} server { listen 443 ssl; ssl_certificate ${cert}; ssl_certificate_key ${key};
          location / { proxy_pass http://127.0.0.1:8782; proxy_http_version 1.1;
            proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection upgrade; } } }`;
        hub.spawn(["nginx", "-e", "stderr", "-c", hub.write("nginx.conf", config)]);
      }
      const [a, b] = ["a", "b"].map((name) => lab.machine(name, { on: lab.router("noudp"), env }));
      await Promise.all([hub, a, b].map((machine) => machine.up()));
      const flags = how === "a reverse proxy" ? [] : ["--cert", "cert.pem", "--key", "key.pem"];
      await hub.ok("relay", "enable", "--url", `https://${hub.address}`, ...flags);
      await hub.admit(a);
      await hub.admit(b);

      const echo = await a.sh("head -c 20M /dev/urandom >data && mesh exec b cat <data | cmp - data");
      t.equal(echo.code, 0);
      t.match((await b.json("audit")).entries.at(-1), { action: "exec", detail: { lane: true } });
    },
  );
}

t.test("a lane takes the relay where only TCP cannot get through", needsLab, async (t) => {
  const { hub, a, b } = await startSites(t, "home", "home");
  await a.sees("b", { path: "direct" });
  a.on.run("nft", `insert rule ip lab across ip daddr ${b.on.publicAddress} meta l4proto tcp drop`);
  const stop = startFlow(t, a);
  await until("a lane to the relay", () => sentByTcp(a, hub.address) > 2_000_000);
  await stop();
});

t.test("a relayed lane makes way for a direct one", needsLab, async (t) => {
  const { lab, hub, a, b } = await startSites(t, "noudp", "home");
  const stop = startFlow(t, a);
  await until("a lane to the relay", () => connections(a, hub.address) === 2);
  a.on.become("home");
  lab.roam(a);
  await until("a direct lane", () => sentByTcp(a, b.on.publicAddress) > 500_000, 60_000);
  await stop();
});
