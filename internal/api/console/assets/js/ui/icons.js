import { svg } from "../dom.js";

const ring = "M12 3a9 9 0 1 0 0 18a9 9 0 0 0 0-18";

const paths = {
  bell: "M5 17h14l-2-3v-4a5 5 0 0 0-10 0v4zM10 21h4",
  chart: "M3 4v16h18M7 15l4-5l4 3l5-7",
  check: `${ring}M8 12l3 3l5-6`,
  clock: `${ring}M12 7v5l3 2`,
  close: "M5 5l14 14M19 5L5 19",
  globe: `${ring}M3 12h18M12 3c-5 5-5 13 0 18c5-5 5-13 0-18`,
  inbox: "M3 13l3-8h12l3 8v6H3zM3 13h5l1 3h6l1-3h5",
  info: `${ring}M12 11v5M12 8v.1`,
  keyboard: "M3 6h18v12H3zM7 10h.1M12 10h.1M17 10h.1M8 14h8",
  layers: "M12 4l9 5l-9 5l-9-5zM3 15l9 5l9-5",
  list: "M9 6h11M9 12h11M9 18h11M4 6h.1M4 12h.1M4 18h.1",
  outside: "M10 5H5v14h14v-5M14 4h6v6M20 4l-9 9",
  person: "M12 4a4 4 0 1 0 0 8a4 4 0 0 0 0-8M4 21c1-7 15-7 16 0",
  redo: "M20 13a8 8 0 1 1-1.5-5.7L20 9M20 4v5h-5",
  search: "M10 4a6 6 0 1 0 0 12a6 6 0 0 0 0-12M15 15l5 5",
  theme: `${ring}v18M12 8h7M12 12h9M12 16h7`,
  warning: "M12 4l9 16H3zM12 10v4M12 17v.1",
};

export const icon = (name) => svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: paths[name] }));
