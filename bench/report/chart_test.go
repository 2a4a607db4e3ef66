package report

import (
	"encoding/xml"
	"slices"
	"testing"
)

func TestTheChartLabelsEachDecade(t *testing.T) {
	var chart struct {
		Texts []struct {
			X float64 `xml:"x,attr"`
		} `xml:"text"`
	}
	if err := xml.Unmarshal(Chart(nil), &chart); err != nil {
		t.Fatal(err)
	}
	var places []float64
	for _, label := range chart.Texts[1:] {
		places = append(places, label.X)
	}
	if want := []float64{310, 420, 530, 640, 750}; !slices.Equal(places, want) {
		t.Errorf("the labels are at %v, want %v", places, want)
	}
}
