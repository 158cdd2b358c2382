import "./controls.js";
import "./forms.js";
import "./parts.js";
