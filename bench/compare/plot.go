package main

import (
	"errors"
	"image/color"
	"slices"

	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/tryst/tryst/bench/view"
)

// ranges are points with a horizontal bar each.
type ranges struct {
	plotter.XYs
	plotter.XErrors
}

// draw plots each row's two ratios, with their ranges and targets.
func (c *comparison) draw() error {
	var names []string
	var series [2]ranges
	var targets plotter.XYs
	for _, r := range slices.Backward(c.lines()) { // y grows upwards
		for i, s := range c.standings(r) {
			if s.peer == nil {
				continue
			}
			ratio, y := median(s.ratios), float64(len(names))+0.18-0.36*float64(i)
			series[i].XYs = append(series[i].XYs, plotter.XY{X: ratio, Y: y})
			series[i].XErrors = append(series[i].XErrors, struct{ Low, High float64 }{ratio - slices.Min(s.ratios), slices.Max(s.ratios) - ratio})
			if s.target > 0 {
				targets = append(targets, plotter.XY{X: s.target, Y: y})
			}
		}
		names = append(names, r.name)
	}
	if len(series[1].XYs) == 0 {
		return errors.New("--plot: there is no ratio to draw")
	}

	p := view.NewPlot()
	p.Title.Text = "tryst's time ÷ the best peer's: median and range over rounds"
	p.X.Label.Text = "Left of 1, tryst is faster"
	top := float64(len(names)) - 0.5
	parity, err := plotter.NewLine(plotter.XYs{{X: 1, Y: -0.5}, {X: 1, Y: top}})
	if err != nil {
		return err
	}
	parity.Color = color.Gray{0x80}
	p.Add(view.NewGrid(), parity)
	for i, name := range []string{"peers as installed", "tuned peers too"} {
		marks, marksErr := plotter.NewScatter(series[i])
		bars, barsErr := plotter.NewXErrorBars(series[i])
		if err := errors.Join(marksErr, barsErr); err != nil {
			return err
		}
		marks.Color, marks.Shape, marks.Radius = view.Blue, draw.CircleGlyph{}, vg.Points(3)
		if i == 1 {
			marks.Color, marks.Shape = view.Orange, draw.BoxGlyph{}
		}
		bars.Color, bars.CapWidth = marks.Color, 0
		p.Add(bars, marks)
		p.Legend.Add(name, marks)
	}
	crosses, err := plotter.NewScatter(targets)
	if err != nil {
		return err
	}
	crosses.Shape, crosses.Radius = draw.CrossGlyph{}, vg.Points(3.5)
	p.Add(crosses)
	p.Legend.Add("target", crosses)

	const legendRows = 2.5
	p.Legend.Top, p.Y.Max = true, top+legendRows
	p.NominalY(names...)
	view.LogScale(&p.X)
	return p.Save(8*vg.Inch, vg.Inch+vg.Points(19*(top+legendRows)), c.plot)
}
