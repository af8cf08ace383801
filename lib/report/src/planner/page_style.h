#pragma once

#include <string_view>

namespace shardwise::report::plans {

// Work is blue, communication red to yellow, and memory green to purple. Greys stand for no part.
inline constexpr std::string_view PAGE_STYLE = R"(
.time-compute { color: #2f6fbd } .time-recomputation { color: #9cc7f0 } .time-optimizer { color: #16355e }
.time-halos { color: #8c5a2b } .time-exchanges { color: #f29cb7 } .time-activation-transfers { color: #d1342f }
.time-weight-transfers { color: #f2c230 } .time-gradient-reduction { color: #ee7f22 }
.memory-weights { color: #55308d } .memory-gradients { color: #b5479f } .memory-optimizer-state { color: #8f76cc }
.memory-activations { color: #3f9e63 } .memory-weight-copies { color: #d5c6f0 }
.memory-activation-gradients { color: #aedd8a } .memory-constants { color: #14584f }
.memory-buffers { color: #5fd0c5 }

* { box-sizing: border-box }
html { background: #fff }
body { font: 14px/1.45 system-ui, sans-serif; color: #1b1f24; max-width: 1240px; margin: 0 auto; padding: 20px 16px;
       overflow-wrap: anywhere; font-variant-numeric: tabular-nums }
h1 { font-size: 1.6em; line-height: 1.25; margin: .1em 0 .2em; text-wrap: balance }
h2 { font-size: 1.2em; margin: 1.7em 0 .2em }
h3 { font-size: .9em; font-weight: normal; color: #57606a; margin: .3em 0 .1em }
p { color: #57606a; margin: 0 0 .7em }
.figures { display: flex; flex-wrap: wrap; gap: 8px; margin: 1em 0 }
.figures div { flex: 1 1 9em; padding: 8px 12px; border-radius: 6px; background: #f3f5f7; color: #57606a }
.figures b { display: block; font-size: 1.5em; color: #1b1f24 }

table { border-collapse: collapse; width: 100% }
th, .heading { text-align: left; font-weight: normal; color: #57606a }
th, td { padding: 3px 14px 3px 0; vertical-align: top }
th, .short { white-space: nowrap } td:not([class]) { min-width: 9.5em }
tr, .row { border-bottom: 1px solid #e3e6ea }
.comparison tr:nth-child(2) { font-weight: 600 }
.comparison .length { width: 22% }
.bar { display: flex; height: 11px; margin-top: 5px } .bar i { background: currentColor }
.comparison .bar { color: #c4cad1 } .comparison tr:nth-child(2) .bar { color: #1b1f24 }

.legend { display: flex; flex-wrap: wrap; gap: 2px 18px; margin: .6em 0 }
.legend i { display: inline-block; width: .8em; height: .8em; margin-right: .4em; background: currentColor }
.chart { display: block; width: 100%; background: #f3f5f7; shape-rendering: crispEdges }
.chart path { fill: currentColor } .chart line { stroke: #1b1f24; stroke-dasharray: 3; vector-effect: non-scaling-stroke }
.phases { display: flex; font-size: .9em; color: #57606a; white-space: nowrap }
.phases div { container-type: inline-size; height: 1.5em; text-align: center; box-shadow: -1px 0 #8c959f }
.phases .brief { display: none }
@container (max-width: 10.5em) { .phases .full { display: none } .phases .brief { display: inline } }
@container (max-width: 5.5em) { .phases .brief { display: none } }

.row { position: relative; display: grid; gap: 0 12px; padding: 3px 0 3px 18px }
.layers .row { grid-template-columns: 25fr 7.4em 23fr 21fr 5em 8em 10fr }
.graph .row { grid-template-columns: 18fr 7.4em 20fr 33fr 19fr; padding-left: 76px }
.row > * { min-width: 0 } .minor { color: #57606a }
.layers details > div > :first-child { padding-left: 14px }
summary { cursor: pointer } summary.row { background: #f3f5f7 } summary.row:hover { background: #e9edf1 }
summary.row > :first-child { font-weight: 600 } .graph summary.row > :first-child { grid-column: 1 / -1 }
summary.row::before { content: ""; position: absolute; left: 6px; top: 8px; border: 5px solid transparent;
                      border-left: 7px solid #57606a; border-right: 0 }
[open] > summary.row::before { rotate: 90deg }
.graph .row svg { position: absolute; left: 0; top: 0; width: 72px; height: calc(100% + 1px); color: #8c959f }
.graph path { fill: none; stroke: currentColor } .graph path[class] { stroke-width: 2.5 } .graph circle { fill: currentColor }

@media (max-width: 899px) {
  .row { display: flex; flex-wrap: wrap } .row.heading, .row > span:empty { display: none }
  .row > :first-child { width: 100%; font-weight: 600 } .row > .bar { width: 100%; height: 6px; margin: 2px 0 }
  .layers details > div.row { padding-left: 32px } .layers details > div > :first-child { padding-left: 0 }
  .row [data-label]::before { content: attr(data-label) " " }
}
@media (max-width: 699px) {
  table, tbody { display: block } tr { display: flex; flex-wrap: wrap; gap: 0 12px; padding: 3px 0 }
  th, td { padding: 0 } td:not([class]) { min-width: 0 } tr.heading, td:empty { display: none }
  .comparison td:first-child, .comparison .length { width: 100%; font-weight: 600 } .bar { height: 6px; margin: 2px 0 }
  td[data-label]::before { content: attr(data-label) " " }
}
[data-label]::before { color: #57606a; font-size: .85em; font-weight: normal }
)";

}  // namespace shardwise::report::plans
