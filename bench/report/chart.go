package report

import (
	"fmt"
	"math"
)

const (
	chartWidth, rowHeight, headHeight = 800, 24, 48
	labelWidth, decadeWidth           = 310, 110
)

// Chart draws each ratio as a bar from parity, on a logarithmic axis, with a mark at its target.
func Chart(ratios []Ratio) []byte {
	x := func(ratio float64) float64 { return labelWidth + decadeWidth*(min(max(math.Log10(ratio), -1), 3)+1) }
	height := headHeight + rowHeight*len(ratios) + 8
	svg := fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" width="%[1]d" font-family="sans-serif" font-size="13">
<rect width="%[1]d" height="%[2]d" fill="#fff"/>
<text x="8" y="18" font-weight="bold">Stowage's speed over a peer's, or over its own in one process. A black mark is the target.</text>
`, chartWidth, height)
	for _, tick := range []float64{0.1, 1, 10, 100, 1000} {
		svg = fmt.Appendf(svg, `<path d="M%.0f %dV%d" stroke="#ccc"/><text x="%.0[1]f" y="%[4]d" text-anchor="middle" fill="#555">%g×</text>`+"\n",
			x(tick), headHeight-4, height-8, headHeight-9, tick)
	}
	for i, r := range ratios {
		y, colour := headHeight+rowHeight*i, map[bool]string{true: "#3b82c4", false: "#e08a2e"}[r.Holds()]
		left, right := min(x(1), x(r.Reached)), max(x(1), x(r.Reached))
		svg = fmt.Appendf(svg, `<text x="8" y="%d">%s <tspan fill="#555">%s / %s</tspan></text>`, y+16, r.Workload, r.Server, r.Rival)
		svg = fmt.Appendf(svg, `<rect x="%.1f" y="%d" width="%.1f" height="16" fill="%s"/>`, left, y+4, max(right-left, 1), colour)
		svg = fmt.Appendf(svg, `<path d="M%.1f %dv22" stroke="#000" stroke-width="2"/>`, x(r.Target), y+1)
		svg = fmt.Appendf(svg, `<text x="%.1f" y="%d">%s×</text>`+"\n", max(right, x(r.Target))+6, y+16, figure(r.Reached))
	}
	return append(svg, "</svg>\n"...)
}
