package npm_test

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/stowage-registry/stowage/internal/testenv"
	"github.com/stowage-registry/stowage/shims/npm"
	"github.com/stowage-registry/stowage/shims/web"
)

// model reads a whole document with encoding/json alone.
type model struct {
	npm.Document
	refused, signed bool
}

// members visits an object, or null, in order.
func (m *model) members(raw []byte, visit func(key string, value json.RawMessage)) {
	if json.Unmarshal(raw, new(map[string]json.RawMessage)) != nil {
		m.refused = true
		return
	}
	decoder, seen := json.NewDecoder(bytes.NewReader(raw)), map[any]bool{}
	for _, _ = decoder.Token(); decoder.More(); {
		key, _ := decoder.Token()
		var value json.RawMessage
		_ = decoder.Decode(&value)
		m.refused = m.refused || seen[key]
		seen[key] = true
		visit(key.(string), value)
	}
}

func (m *model) field(key string, value json.RawMessage) {
	switch key {
	case "name":
		_ = json.Unmarshal(value, &m.Name)
	case "_rev":
		_ = json.Unmarshal(value, &m.Revision)
	case "readme":
		m.Readme = string(value)
	case "dist-tags":
		m.members(value, func(tag string, value json.RawMessage) {
			var target string
			_ = json.Unmarshal(value, &target)
			m.Tags[tag] = target
		})
	case "versions":
		m.members(value, func(version string, manifest json.RawMessage) {
			if m.Versions[version] = true; m.Manifest == "" {
				m.Manifest = string(manifest)
			}
			m.refused = m.refused || manifest[0] != '{'
		})
	case "_attachments":
		m.members(value, m.attachment)
	}
}

func (m *model) attachment(name string, attachment json.RawMessage) {
	seen, into := &m.HasTarball, any(&m.Tarball)
	if strings.HasSuffix(name, ".sigstore") {
		seen, into = &m.signed, &m.Provenance
	}
	m.members(attachment, func(key string, value json.RawMessage) {
		if key == "data" {
			m.refused = m.refused || *seen || value[0] != '"' || json.Unmarshal(value, into) != nil
			*seen = true
		}
	})
}

// pieces splits its content at random, into reads of up to most bytes.
type pieces struct {
	content []byte
	most    int
	random  *rand.Rand
}

func (p *pieces) Read(buffer []byte) (int, error) {
	n := copy(buffer, p.content[:min(len(p.content), 1+p.random.IntN(p.most))])
	if p.content = p.content[n:]; len(p.content) == 0 {
		return n, io.EOF
	}
	return n, nil
}

// compareWithModel returns whether both accepted the input, or how they differ.
func compareWithModel(input []byte, most int) (accepted bool, difference error) {
	want := model{Document: npm.Document{Tags: map[string]string{}, Versions: map[string]bool{}}}
	text := bytes.TrimPrefix(input, []byte("\uFEFF"))
	want.refused = string(bytes.TrimSpace(text)) == "null"
	want.members(text, want.field)
	got, err := npm.ReadDocument(&pieces{input, most, rand.New(rand.NewPCG(uint64(most), 0))})
	if want.refused {
		if problem, ok := errors.AsType[*web.Problem](err); !ok || problem.Status != http.StatusBadRequest {
			return false, errors.Join(errors.New("want a 400"), err)
		}
		return false, nil
	}
	same := bytes.Equal(want.Tarball, got.Tarball) && cmp.Equal(want.Document, got, cmpopts.EquateEmpty(), cmpopts.IgnoreFields(got, "Tarball"))
	if err == nil && !same {
		err = fmt.Errorf("got %+v, want %+v", got, want.Document)
	}
	return true, err
}

func FuzzPublishStream(f *testing.F) {
	seeds := []string{
		string(encode(releaseOf("@s/p", "1.0.0", []byte("tarball")).document)), "", "null", "nul", "{}", "\uFEFF {} ", "{}{}", "[]",
		`{"a":1,}`, `{"a":01}`, `{"a":[1}`, `{"a":tru e}`, `{"a":1"b"}`, `{"a":"\\"}`, `{"name":"a","n\u0061me":"b"}`, `{"name":"\ud800` + "\xff\"}",
		`{"_rev":"1-a","dist-tags":{"a":null},"readme":[{"]":"}"}],"versions":{"1":{"deprecated":true},"2":{}}}`,
		`{"versions":null,"_attachments":{"a":null,"b.sigstore":{"data":"{\"a\":1}"}}}`,
	}
	for _, data := range []string{``, `QQ==`, `QQ=`, `QQ==QQ==`, `QQ=\n=\r\n`, `\/\/\u002f\u002B`, `QUJ\u00e9`, `QUJ\x`, `QU\"J`, "QU\nJD", `Q===`, `QUJ\u00`} {
		seeds = append(seeds, `{"_attachments":{"a":{"length":1,"data":"`+data+`"}}}`)
	}
	for _, seed := range seeds {
		f.Add([]byte(seed), uint8(0))
		f.Add([]byte(seed), uint8(255))
	}
	f.Fuzz(func(t *testing.T, input []byte, most uint8) {
		_, difference := compareWithModel(input, int(most)+1)
		testenv.Check(t, difference)
	})
}

// spelling writes JSON with members in any order, and any escapes and blanks.
type spelling struct {
	*rand.Rand
	escapeOneIn int
}

func (s spelling) of(value any) string {
	var parts []string
	blank := []string{"", "", " ", "\r\n\t"}[s.IntN(4)]
	switch value := value.(type) {
	case string:
		return blank + s.quote(value) + blank
	case [][2]any:
		for _, i := range s.Perm(len(value)) {
			parts = append(parts, s.of(value[i][0])+":"+s.of(value[i][1]))
		}
		return blank + "{" + strings.Join(parts, ",") + "}" + blank
	case []string:
		for _, item := range value {
			parts = append(parts, s.of(item))
		}
		return "[" + blank + strings.Join(parts, ",") + "]"
	default:
		return blank + string(encode(value)) + blank
	}
}

func (s spelling) quote(text string) string {
	out := []byte{'"'}
	for _, c := range text {
		escape := s.IntN(s.escapeOneIn) == 0
		switch short := strings.IndexRune("\"\\/\n\r", c); {
		case !escape && c >= ' ' && c != '"' && c != '\\':
			out = append(out, string(c)...)
		case short >= 0 && s.IntN(2) == 0:
			out = append(out, '\\', `"\/nr`[short])
		default:
			for _, unit := range utf16.AppendRune(nil, c) {
				out = fmt.Appendf(out, []string{`\u%04x`, `\u%04X`}[s.IntN(2)], unit)
			}
		}
	}
	return string(append(out, '"'))
}

func TestPublishStreamAgreesWithEncodingJSON(t *testing.T) {
	testenv.Property(t, func(t *rapid.T) {
		text := func() string { return rapid.String().Draw(t, "text") }
		size := rapid.OneOf(rapid.IntRange(0, 50), rapid.IntRange(12_000, 26_000)).Draw(t, "size")
		data := base64.StdEncoding.EncodeToString(testenv.Bytes(text(), size))
		at := rapid.IntRange(0, len(data)).Draw(t, "line break")
		type members = [][2]any
		s := spelling{rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0)), rapid.SampledFrom([]int{1, 10, 1 << 30}).Draw(t, "escapes")}
		input := []byte(s.of(members{
			{"name", text()}, {"_rev", text()}, {"readme", text()}, {"access", nil}, {"x" + text(), []string{text(), "]}"}},
			{"dist-tags", members{{text(), text()}}},
			{"versions", members{{text(), members{{"description", text()}, {"n", -1.5e30}, {"private", false}}}}},
			{"_attachments", members{
				{text() + ".tgz", members{{"data", data[:at] + "\r\n" + data[at:]}, {"length", size}}},
				{text() + ".sigstore", members{{"data", text()}}},
			}},
		}))
		most := rapid.SampledFrom([]int{1, 7, 1000, 100_000}).Draw(t, "largest read")
		if accepted, difference := compareWithModel(input, most); !accepted || difference != nil {
			t.Fatalf("accepted: %v; %v", accepted, difference)
		}
		input[s.IntN(len(input))] = rapid.SampledFrom([]byte("\"\\{}[],:= \n\x00\xffA")).Draw(t, "damage")
		if _, difference := compareWithModel(input, most); difference != nil {
			t.Fatalf("after damage: %v", difference)
		}
	})
}
