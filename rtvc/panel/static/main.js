// Each section of the page registers its renderer and its event handlers on import. Renderers run in this order.

import "./transport.js";
import "./meters.js";
import "./voices.js";
import "./blend.js";
import "./presets.js";
import "./sound.js";
import "./devices.js";
import "./preview.js";
import "./conversion.js";
import { connect } from "./connection.js";

connect();
