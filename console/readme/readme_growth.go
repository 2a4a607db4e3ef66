package readme

import (
	"slices"
	"strings"

	"github.com/yuin/goldmark/ast"
	"golang.org/x/net/html"
)

// A few things in a README are written once and repeated by a parser, so that kilobytes can
// become gigabytes. Each function here bounds one of them, in bytes, before they are spent.

var (
	// reopenedElements are opened again in each block by an HTML parser, until they are closed.
	reopenedElements = strings.Fields("a b big code em font i s small strong tt u")
	voidElements     = strings.Fields("br hr img input source")
)

// tableGrowth is for the cells with which every row is padded to the widest.
func tableGrowth(text string) (bytes int) {
	columns := 0
	for line := range strings.Lines(text) {
		if columns = max(columns, strings.Count(line, "|")); strings.Trim(line, " \t\r\n") == "" {
			columns = 0
		}
		bytes += columns * len("<td></td>")
	}
	return bytes
}

// linkGrowth is for a definition that many links refer to.
func linkGrowth(node ast.Node) (bytes int) {
	switch link := node.(type) {
	case *ast.Link:
		bytes = len(link.Destination) + len(link.Title)
	case *ast.Image:
		bytes = len(link.Destination) + len(link.Title)
	}
	for child := node.FirstChild(); child != nil; child = child.NextSibling() {
		bytes += linkGrowth(child)
	}
	return bytes
}

// reopenGrowth counts an element as open until it is closed in proper order, since a parser may ignore any other end tag.
func reopenGrowth(fragment string) (bytes int) {
	type element struct {
		name string
		// reopened is the length of the start tags that would be repeated within it.
		reopened int
	}
	open := []element{{}}
	for tokens := html.NewTokenizer(strings.NewReader(fragment)); ; {
		kind, innermost := tokens.Next(), open[len(open)-1]
		length := len(tokens.Raw())
		name, _ := tokens.TagName()
		switch tag := string(name); {
		case kind == html.ErrorToken:
			return bytes
		case kind == html.EndTagToken && tag == innermost.name:
			open = open[:len(open)-1]
		case kind == html.EndTagToken, tag == "", slices.Contains(voidElements, tag):
			bytes += innermost.reopened
		case slices.Contains(reopenedElements, tag):
			open, bytes = append(open, element{tag, innermost.reopened + length}), bytes+innermost.reopened
		default:
			open, bytes = append(open, element{tag, innermost.reopened}), bytes+innermost.reopened
		}
	}
}
