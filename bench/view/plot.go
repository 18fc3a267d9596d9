package view

import (
	"errors"
	"fmt"
	"image/color"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/tryst/tryst/bench/suite"
)

// Colours that stay apart for colour-blind readers.
var (
	Blue   = color.RGBA{0x00, 0x72, 0xb2, 0xff}
	Orange = color.RGBA{0xe6, 0x8a, 0x00, 0xff}
)

type figure struct {
	*plot.Plot
	width, height vg.Length
}

// CheckPlotFile finds, before a run, the usual reasons why its plot could not be saved.
func CheckPlotFile(path string) error {
	if ext := strings.ToLower(filepath.Ext(path)); ext != ".svg" && ext != ".png" {
		return fmt.Errorf("cannot plot to %q: the name must end in .svg or .png", path)
	}
	err := unix.Access(path, unix.W_OK)
	if errors.Is(err, fs.ErrNotExist) {
		err = unix.Access(filepath.Dir(path), unix.W_OK)
	} else if info, statErr := os.Stat(path); statErr == nil && info.IsDir() {
		err = unix.EISDIR
	}
	if err != nil {
		return fmt.Errorf("cannot plot to %q: %w", path, err)
	}
	return nil
}

// Plot draws the report, as SVG or PNG according to the file's name.
func Plot(path string, r *suite.Report) error {
	v := viewOf(suite.Named(r.Benchmark))
	f, err := v.plot(r)
	if err != nil {
		return err
	}
	_, short := v.header(r)
	f.Title.Text = fmt.Sprintf("tryst bench %s (%s)\n%s", r.Benchmark, short, f.Title.Text)
	return f.Save(f.width, f.height, path)
}

// NewPlot returns an empty plot in the suite's style.
func NewPlot() *plot.Plot {
	p := plot.New()
	for _, style := range []*draw.TextStyle{
		&p.Title.TextStyle, &p.Legend.TextStyle, &p.X.Label.TextStyle, &p.Y.Label.TextStyle, &p.X.Tick.Label, &p.Y.Tick.Label,
	} {
		style.Font.Variant = "Sans"
	}
	p.Title.Padding = vg.Points(6)
	return p
}

// NewGrid returns grid lines that stay in the background.
func NewGrid() *plotter.Grid {
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = color.Gray{0xe0}, color.Gray{0xe0}
	return grid
}

// LogScale makes an axis logarithmic, from a round number to a round number
// around its data. Call it after adding the data.
func LogScale(axis *plot.Axis) {
	var ticks plot.ConstantTicks
	for exponent := -6; exponent < 12; exponent++ {
		for _, digit := range []string{"1", "2", "5"} {
			value, _ := strconv.ParseFloat(digit+"e"+strconv.Itoa(exponent), 64)
			if value < axis.Min {
				ticks = ticks[:0]
			}
			if len(ticks) == 0 || ticks[len(ticks)-1].Value <= axis.Max {
				ticks = append(ticks, plot.Tick{Value: value, Label: strconv.FormatFloat(value, 'f', -1, 64)})
			}
		}
	}
	axis.Scale, axis.Tick.Marker = plot.LogScale{}, ticks
	axis.Min, axis.Max = ticks[0].Value, ticks[len(ticks)-1].Value
}

// A curve has a value for each step.
type curve struct {
	name   string
	values []float64
}

// curves plots one or two curves over evenly spaced steps.
func curves(title, xLabel, yLabel string, steps []string, all ...curve) (figure, error) {
	p := NewPlot()
	p.Title.Text, p.X.Label.Text, p.Y.Label.Text = title, xLabel, yLabel
	p.Legend.Top, p.Legend.Left, p.Legend.XOffs = true, true, vg.Points(8)
	p.Add(NewGrid())
	for i, c := range all {
		points := make(plotter.XYs, len(steps))
		for x, y := range c.values {
			points[x] = plotter.XY{X: float64(x), Y: y}
		}
		line, marks, err := plotter.NewLinePoints(points)
		if err != nil {
			return figure{}, err
		}
		line.Color, line.Width, marks.Shape = Blue, vg.Points(1.5), draw.CircleGlyph{}
		if i == 1 {
			line.Color, line.Dashes, marks.Shape = Orange, []vg.Length{4, 3}, draw.SquareGlyph{}
		}
		marks.Color = line.Color
		p.Add(line, marks)
		p.Legend.Add(c.name, line, marks)
	}
	var ticks plot.ConstantTicks
	for i, step := range steps {
		tick := plot.Tick{Value: float64(i)}
		if i%(1+(len(steps)-1)/12) == 0 {
			tick.Label = step
		}
		ticks = append(ticks, tick)
	}
	p.X.Tick.Marker, p.X.Min, p.X.Max = ticks, -0.5, float64(len(steps))-0.5
	return figure{p, 8 * vg.Inch, 5 * vg.Inch}, nil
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
