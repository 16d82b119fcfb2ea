// The backlog and the DLQ's size over time.
import { h, patch, svg } from "../dom.js";
import { local, number } from "../format.js";
import { isChinese, t } from "../language.js";

const series = [
  { key: "backlog", name: t`Waiting`, tone: "info" },
  { key: "parked", name: t`Parked`, tone: "bad" },
];
const quarters = [0, 1, 2, 3, 4];
const minute = 60_000;
const compact = new Intl.NumberFormat(isChinese ? "zh-CN" : "en-US", { notation: "compact", maximumFractionDigits: 1 });

export const legend = () => series.map(({ name, tone }) => h(`span.key.${tone}`, null, name));

/** A round distance between grid lines, four of which cover highest. */
function gridStep(highest) {
  const rough = Math.max(1, highest / 4);
  const power = 10 ** Math.floor(Math.log10(rough));
  return [1, 2, 3, 4, 5, 6, 8, 10].find((multiple) => multiple * power >= rough) * power;
}

function timeLabel(time, span) {
  const text = local(time);
  return span > 2 * 24 * 60 * minute ? text.slice(5, 10) : text.slice(11, span < 10 * minute ? 19 : 16);
}

/** samples are oldest first, and there is at least one. */
export function chart(samples) {
  const end = Date.parse(samples.at(-1).at);
  const span = Math.max(end - Date.parse(samples[0].at), minute);
  const step = gridStep(Math.max(...samples.flatMap((sample) => series.map(({ key }) => sample[key]))));
  const x = (sample) => 100 - (100 * (end - Date.parse(sample.at))) / span;
  const y = (value) => 100 - (25 * value) / step;

  function plot({ key, tone }) {
    const d = `M${samples.map((sample) => `${x(sample).toFixed(2)} ${y(sample[key]).toFixed(2)}`).join("L")}`;
    return [svg("path", { class: `area ${tone}`, d: `${d}V100H${x(samples[0])}Z` }), svg("path", { class: tone, d })];
  }

  const layers = (pointed) => [
    svg("svg", { role: "img", "aria-label": t`Waiting and parked messages over time` },
      quarters.map((i) => [
        svg("line", { x1: 0, x2: "100%", y1: `${y(i * step)}%`, y2: `${y(i * step)}%` }),
        svg("text", { x: -10, y: `${y(i * step)}%`, dy: 4, "text-anchor": "end" }, compact.format(i * step)),
        svg("text", { class: i % 2 ? "minor" : null, x: `${25 * i}%`, y: "100%", dy: 22, "text-anchor": i === 4 ? "end" : "middle" }, timeLabel(end - span + (span * i) / 4, span)),
      ]),
      svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" }, series.map(plot)),
      series.map(({ key, tone }) => svg("circle", { class: tone, r: 3.5, cx: `${x(pointed ?? samples.at(-1))}%`, cy: `${y((pointed ?? samples.at(-1))[key])}%` })),
      pointed && svg("line", { class: "cursor", x1: `${x(pointed)}%`, x2: `${x(pointed)}%`, y1: 0, y2: "100%" })),
    pointed && h("div.readout", null, local(pointed.at),
      series.map(({ key, name, tone }) => h(`span.key.${tone}`, null, `${name} ${number(pointed[key])}`))),
  ];

  function onpointermove({ currentTarget, clientX }) {
    const { left, width } = currentTarget.getBoundingClientRect();
    const distance = (sample) => Math.abs(x(sample) - (100 * (clientX - left)) / width);
    patch(currentTarget, layers(samples.reduce((best, sample) => (distance(sample) < distance(best) ? sample : best))));
  }

  return h("div.chart", { onpointermove, onpointerleave: ({ currentTarget }) => patch(currentTarget, layers()) }, layers());
}
