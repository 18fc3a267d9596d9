package bench

import (
	"image/color"
	"math"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// shades colour a time by its ratio to the best forced protocol's.
var shades = []struct {
	upTo  float64
	name  string
	color color.RGBA
}{
	{1.1, "within 10%", color.RGBA{0x9e, 0xca, 0xe1, 0xff}},
	{1.5, "up to 1.5×", color.RGBA{0xff, 0xf5, 0xd6, 0xff}},
	{3, "up to 3×", color.RGBA{0xfe, 0xd0, 0x8a, 0xff}},
	{10, "up to 10×", color.RGBA{0xfc, 0x9a, 0x55, 0xff}},
	{math.Inf(1), "more", color.RGBA{0xe8, 0x60, 0x4c, 0xff}},
}

// heatMap has a row for each cell, and a column for each protocol setting.
func heatMap(r *Report) (figure, error) {
	cells := r.cellsByPattern()
	slices.Reverse(cells) // y grows upwards
	p := NewPlot()
	p.Title.Text = "Both sides' time inside calls (µs), coloured by its ratio to the best forced protocol in the row"

	var rowNames, columnNames []string
	var times plotter.XYLabels
	for y, cell := range cells {
		rowNames = append(rowNames, cell.Pattern+"  "+FormatSize(cell.Size))
		top := float64(y) + 0.5
		if y+1 < len(cells) && cells[y+1].Pattern != cell.Pattern {
			top -= 0.15 // a gap between patterns
		}
		for x, trial := range cell.trials() {
			shade := 0
			for trial.Total.Median > shades[shade].upTo*cell.BestTrial().Total.Median {
				shade++
			}
			tile, err := newTile(float64(x), float64(y)-0.5, top, shades[shade].color)
			if err != nil {
				return figure{}, err
			}
			p.Add(tile)
			times.XYs = append(times.XYs, plotter.XY{X: float64(x), Y: float64(y)})
			times.Labels = append(times.Labels, FormatMicros(trial.Total.Median))
		}
	}
	if err := labelTiles(p, times); err != nil {
		return figure{}, err
	}

	for _, trial := range cells[0].trials() {
		columnNames = append(columnNames, trial.Setting)
	}
	p.NominalX(columnNames...)
	p.NominalY(rowNames...)
	for _, shade := range shades {
		p.Legend.Add(shade.name, &plotter.Polygon{Color: shade.color})
	}
	p.Legend.Top, p.Legend.Padding = true, vg.Points(3)
	p.X.Max += 1.3 // room for the legend
	return figure{p, 9 * vg.Inch, vg.Inch + vg.Points(17*float64(len(cells)))}, nil
}

func labelTiles(p *plot.Plot, texts plotter.XYLabels) error {
	labels, err := plotter.NewLabels(texts)
	if err != nil {
		return err
	}
	for i := range labels.TextStyle {
		labels.TextStyle[i] = p.X.Tick.Label
		labels.TextStyle[i].XAlign, labels.TextStyle[i].YAlign = draw.XCenter, draw.YCenter
	}
	p.Add(labels)
	return nil
}

func newTile(x, bottom, top float64, fill color.Color) (*plotter.Polygon, error) {
	tile, err := plotter.NewPolygon(plotter.XYs{{X: x - 0.5, Y: bottom}, {X: x + 0.5, Y: bottom}, {X: x + 0.5, Y: top}, {X: x - 0.5, Y: top}})
	if err == nil {
		tile.Color, tile.LineStyle.Color = fill, color.White
	}
	return tile, err
}
