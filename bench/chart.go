package main

import (
	"bytes"
	"fmt"
	"html"
	"math"
	"slices"
)

// The chart's layout, in pixels.
const (
	chartWidth, plotLeft, plotWidth = 760, 200, 470
	plotTop, rowHeight, barHeight   = 70, 40, 12
)

const ink, faint, strong, pale = "#24292f", "#d8dee4", "#1f6feb", "#a5c8f7"

type canvas struct {
	svg bytes.Buffer
	// most is the ratio at the right edge.
	most float64
}

// chart has a row for each work that has a target against crun.
func (r *report) chart() []byte {
	rows := slices.DeleteFunc(slices.Clone(r.Figures), func(f figure) bool { return f.By != "crun" || f.Target == 0 })
	const step = 5
	c := &canvas{most: step}
	for _, f := range rows {
		c.most = max(c.most, step*math.Ceil(max(f.Ratio, f.Target, f.Aim)/step))
	}
	bottom := float64(plotTop + rowHeight*len(rows))
	fmt.Fprintf(
		&c.svg,
		`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%g" `+
			`font-family="sans-serif" font-size="12" role="img">`+"\n",
		chartWidth,
		bottom+28,
	)
	c.box(0, 0, chartWidth, bottom+28, "white")
	c.text(16, 24, `font-size="15" font-weight="bold"`, "How many times faster than crun")
	c.legend(46)
	for ratio := 0.0; ratio <= c.most; ratio += step {
		c.box(c.x(ratio), plotTop-4, 1, bottom-plotTop+4, faint)
		c.text(c.x(ratio), bottom+16, `text-anchor="middle"`, fmt.Sprintf("%g×", ratio))
	}
	for i, f := range rows {
		c.row(float64(plotTop+rowHeight*i), f, r.find(f.Work, "crun, no seccomp"))
	}
	c.svg.WriteString("</svg>\n")
	return c.svg.Bytes()
}

func (c *canvas) legend(y float64) {
	c.box(16, y-10, 18, barHeight, strong)
	c.text(40, y, "", "crun with the same seccomp profile")
	c.box(280, y-10, 18, barHeight, pale)
	c.text(304, y, "", "crun with none")
	c.target(436, y-10)
	c.text(446, y, "", "target")
	c.aim(516, y-10)
	c.text(528, y, "", "aim")
}

func (c *canvas) row(y float64, f figure, bare *figure) {
	y += 4
	c.text(plotLeft-10, y+barHeight+4, `text-anchor="end"`, f.Work)
	c.box(plotLeft, y, c.x(f.Ratio)-plotLeft, barHeight, strong)
	c.text(chartWidth-16, y+barHeight-2, `text-anchor="end" font-weight="bold"`, fmt.Sprintf("%.1f×", f.Ratio))
	if bare != nil {
		c.box(plotLeft, y+barHeight+3, c.x(bare.Ratio)-plotLeft, barHeight, pale)
		c.text(chartWidth-16, y+2*barHeight+1, `text-anchor="end"`, fmt.Sprintf("%.1f×", bare.Ratio))
	}
	c.target(c.x(f.Target), y)
	if f.Aim > 0 {
		c.aim(c.x(f.Aim), y)
	}
}

func (c *canvas) x(ratio float64) float64 { return plotLeft + plotWidth*ratio/c.most }

func (c *canvas) target(x, y float64) { c.box(x-1, y-2, 2, barHeight+4, ink) }

func (c *canvas) aim(x, y float64) {
	fmt.Fprintf(&c.svg, `<path d="M%.1f %.1fl6 6l-6 6l-6 -6z" fill="#f0883e" stroke="%s"/>`+"\n", x, y, ink)
}

func (c *canvas) box(x, y, width, height float64, colour string) {
	fmt.Fprintf(
		&c.svg,
		`<rect x="%.1f" y="%.1f" width="%.1f" height="%.1f" fill="%s"/>`+"\n",
		x,
		y,
		width,
		height,
		colour,
	)
}

func (c *canvas) text(x, y float64, style, text string) {
	fmt.Fprintf(
		&c.svg,
		`<text x="%.1f" y="%.1f" fill="%s" %s>%s</text>`+"\n",
		x,
		y,
		ink,
		style,
		html.EscapeString(text),
	)
}
