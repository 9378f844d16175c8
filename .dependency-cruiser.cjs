// The import rules. docs/architecture.md explains the layers.

/** Each layer imports only from itself and from those before it. */
const LAYERS = [
  "certs/",
  "daemon/base/",
  "daemon/platform/",
  "daemon/state/",
  "daemon/net/",
  "daemon/rpc/",
  "daemon/fleet/membership/",
  "daemon/fleet/presence/",
  "daemon/fleet/directory/",
  "daemon/fleet/pairing/",
  "daemon/fleet/[^/]+$",
  "daemon/features/",
  "daemon/operations\\.ts",
  "daemon/client/",
  "daemon/daemon\\.ts",
  "daemon/[^/]+$(?<!/operations\\.ts|/daemon\\.ts)",
  "[a-z]+-bridge/",
  "cli/",
  "web/",
];

/** The top of a feature's folder: its `api.ts`, and what both of its ends share. */
const FEATURE_INTERFACE = "^daemon/features/[^/]+/[^/]+$";

const forbid = (name, comment, from, to) => ({ name, comment, severity: "error", from, to });

module.exports = {
  forbidden: [
    forbid("no-cycles", "Modules do not import each other, not even for types.", {}, { circular: true }),
    forbid("no-missing", "Every import resolves.", {}, { couldNotResolve: true }),
    forbid(
      "known-layer",
      "Every module belongs to a layer.",
      {},
      { path: "^daemon/", pathNot: LAYERS.map((layer) => `^${layer}`) },
    ),
    ...LAYERS.slice(0, -1).map((layer, index) =>
      forbid(
        "layers",
        "A layer imports only from the layers before it.",
        { path: `^${layer}` },
        { path: LAYERS.slice(index + 1).map((later) => `^${later}`) },
      ),
    ),
    forbid(
      "features-apart",
      "A feature gets another's work as an interface from daemon.ts.",
      { path: "^daemon/features/([^/]+)/" },
      { path: "^daemon/features/", pathNot: ["^daemon/features/$1/", FEATURE_INTERFACE] },
    ),
    forbid(
      "feature-interface",
      "Only daemon.ts reaches into a feature's server/ and client/.",
      { pathNot: ["^daemon/features/[^/]+/(server|client)/", "^daemon/daemon\\.ts$"] },
      { path: "^daemon/features/[^/]+/(server|client)/" },
    ),
    forbid(
      "thin-clients",
      "A front end is a client of the API. daemon/control.ts has what must work with no daemon running.",
      // The installer replaces the daemon, so it cannot be its client alone.
      { path: "^(cli|web|[a-z]+-bridge)/", pathNot: "^cli/installer/" },
      {
        path: "^(certs|daemon)/",
        pathNot: [
          "^daemon/(base|client)/",
          "^daemon/(control|operations)\\.ts$",
          // `mesh mcp install` replaces a person's file just as the daemon does, with no daemon running.
          "^daemon/platform/settings-file\\.ts$",
          "^daemon/rpc/operation\\.ts$",
          "^daemon/fleet/[^/]+/api\\.ts$",
          FEATURE_INTERFACE,
        ],
      },
    ),
    forbid(
      "page",
      "The page runs in a browser, apart from the other front ends.",
      { path: "^web/" },
      { path: "^(cli|[a-z]+-bridge)/" },
    ),
    forbid(
      "engine",
      "Only net/quic/ imports the QUIC engine.",
      { pathNot: "^daemon/net/quic/" },
      { path: "@number0/iroh" },
    ),
    forbid(
      "network-interface",
      "Everything else knows the network as net/link.ts describes it.",
      { pathNot: ["^daemon/net/(quic|memory)/", "^daemon/daemon\\.ts$"] },
      { path: "^daemon/net/(quic|memory)/" },
    ),
    forbid(
      "confined-transfers",
      "A transfer reaches the disk through disk.ts, which keeps a guest inside its folder.",
      {
        path: "^daemon/features/transfers/server/",
        // The other two use the state folder.
        pathNot: "/(disk|index|partials)\\.ts$",
      },
      {
        path: "^(node:)?(fs|child_process)|platform/(busy-files|has-attributes|replace-content)",
        dependencyTypesNot: ["type-only"],
      },
    ),
    forbid("fastify", "Handlers never see Fastify.", { pathNot: "^daemon/rpc/" }, { path: "node_modules/fastify/" }),
    forbid(
      "pure-certs",
      "certs/ has no sockets and no files.",
      { path: "^certs/" },
      { path: "^(node:)?(fs|net|dgram|http|tls|child_process)" },
    ),
  ],
  options: {
    tsPreCompilationDeps: true,
    tsConfig: { fileName: "tsconfig.json" },
    doNotFollow: { path: "node_modules" },
    enhancedResolveOptions: { exportsFields: ["exports"], conditionNames: ["import", "require", "node", "default"] },
  },
};
