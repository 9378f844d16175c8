import { render } from "preact";
import { connect } from "./api/connection.js";
import { takeLinkSecret } from "./api/session.js";
import { App } from "./app.js";
import { startRouter } from "./router.js";

void connect(takeLinkSecret());
startRouter();
render(<App />, document.getElementById("app") as HTMLElement);
