package view

import (
	"fmt"
	"image/color"
	"math"
	"slices"
	"strconv"

	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"

	"github.com/tryst/tryst/bench"
	"github.com/tryst/tryst/bench/suite"
)

var scenariosView = view{pairsHeader, scenariosTable, nil, heatMap}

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
func heatMap(r *suite.Report) (figure, error) {
	cells := cellsByPattern(r)
	slices.Reverse(cells) // y grows upwards
	p := NewPlot()
	p.Title.Text = "Both sides' time inside calls (µs), coloured by its ratio to the best forced protocol in the row"

	var rowNames, columnNames []string
	var times plotter.XYLabels
	for y, cell := range cells {
		rowNames = append(rowNames, cell.Pattern+"  "+bench.FormatSize(cell.Size))
		top := float64(y) + 0.5
		if y+1 < len(cells) && cells[y+1].Pattern != cell.Pattern {
			top -= 0.15 // a gap between patterns
		}
		for x, trial := range cell.Trials() {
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
			times.Labels = append(times.Labels, bench.FormatFigure(trial.Total.Median))
		}
	}
	if err := labelTiles(p, times); err != nil {
		return figure{}, err
	}

	for _, trial := range cells[0].Trials() {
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

func scenariosTable(r *suite.Report) ([]string, [][]string) {
	notes := []string{
		"Under each protocol: the sender's + the receiver's time inside calls (us, medians over single messages).",
		"Best and Auto(%) go by the median of both sides' sum; ! marks auto over 10% and 1 us behind.",
		"Settle: messages that auto sent, after the pattern before, until it kept to its choice.",
	}
	headings := []string{"Pattern", "Size"}
	for _, trial := range r.Cells[0].Trials() {
		headings = append(headings, trial.Setting)
	}
	rows := [][]string{append(headings, "Best", "Auto(%)", "Spread(%)", "Settle", "Auto chose")}
	for _, p := range bench.Patterns() {
		notes = append(notes, fmt.Sprintf("  %-14s%s", p.Name, p.Story))
	}
	for _, cell := range cellsByPattern(r) {
		row := []string{cell.Pattern, strconv.Itoa(cell.Size)}
		for _, trial := range cell.Trials() {
			row = append(row, bench.FormatFigure(trial.Send.Median)+"+"+bench.FormatFigure(trial.Recv.Median))
		}
		distance, settle := fmt.Sprintf("%+.0f", cell.Distance), strconv.Itoa(cell.Settle)
		if !cell.AutoIsClose() {
			distance += "!"
		}
		if cell.Settle == bench.SettleLimit {
			settle = ">" + strconv.Itoa(bench.SettleLimit-bench.SettleRun)
		}
		rows = append(rows, append(row, cell.Best, distance, fmt.Sprintf("%.0f", cell.Auto.Total.Spread), settle, cell.Auto.Protocol()))
	}
	return notes, rows
}

func cellsByPattern(r *suite.Report) []bench.Cell {
	var cells []bench.Cell
	for _, p := range bench.Patterns() {
		for _, cell := range r.Cells {
			if cell.Pattern == p.Name {
				cells = append(cells, cell)
			}
		}
	}
	return cells
}
