// The comparison with tmux, on more generated screens.
process.env.MESH_TEST_SCREENS ??= "40";
await import("../daemon/terminal-screen.test.js");
