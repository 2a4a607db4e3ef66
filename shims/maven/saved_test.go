package maven_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/unicode"

	"github.com/stowage-registry/stowage/internal/testenv"
)

// savedForms returns a text as editors and shells write it to disk.
func savedForms(t *testing.T, text string) map[string]string {
	t.Helper()
	forms := map[string]string{
		"plain": text, "CRLF": strings.ReplaceAll(text, "\n", "\r\n"), "CR": strings.ReplaceAll(text, "\n", "\r"),
		"trailing blanks": strings.ReplaceAll(text, "\n", " \t\n") + "\n\n", "leading blanks": "\n  " + text,
		"trailing NUL": text + "\x00\x00", "DOS end of file": text + "\x1a",
	}
	for name, form := range map[string]encoding.Encoding{
		"UTF-8 with BOM": unicode.UTF8BOM, "ISO-8859-1": charmap.ISO8859_1,
		"UTF-16LE with BOM": unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), "UTF-16LE": unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM),
		"UTF-16BE with BOM": unicode.UTF16(unicode.BigEndian, unicode.UseBOM), "UTF-16BE": unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM),
	} {
		forms[name] = testenv.Must(form.NewEncoder().String(text))(t)
	}
	return forms
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const body = "<project xmlns=\"http://maven.apache.org/POM/4.0.0\">\n<name>Søren</name>\n<packaging>\npom\n</packaging>\n</project>\n"
	cases{
		"POMs": func(t *testing.T, r repo) {
			forms := savedForms(t, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"+body)
			forms["declared ISO-8859-1"] = "<?xml version='1.0' encoding='ISO-8859-1'?>" + strings.Replace(body, "ø", "\xf8", 1)
			forms["falsely declared UTF-16"] = `<?xml version="1.0" encoding="utf-16"?>` + body
			forms["unknown encoding"] = `<?xml version="1.0" encoding="ANSI"?>` + body
			forms["XML 1.1"] = `<?xml version="1.1"?>` + body
			forms["XML 1.1 on two lines"] = "<?xml version=\"1.1\"\n encoding=\"UTF-8\"?>" + body
			forms["HTML entity"] = strings.Replace(body, "ø", "&oslash;", 1)
			forms["lone surrogate"] = strings.Replace(body, "ø", "\xed\xa0\x80&#xD800;", 1)
			forms["CDATA and comment"] = strings.Replace(body, "\npom", "<![CDATA[pom]]><!-- no jar -->", 1)
			for name, text := range forms {
				t.Log(name)
				directory := fmt.Sprintf("com/%x/", name)
				path := fmt.Sprintf("%s1/%x-1.pom", directory, name)
				r.store(path, text)
				testenv.Equal(t, name, r.read(path), text)
				// With no jar, it is listed only if its packaging was read.
				testenv.Equal(t, name, r.metadata(directory).Versions, []string{"1"})
			}
		},
		"a NUL within a POM is named": func(t *testing.T, r repo) {
			refused(t, r.put(lib("1", ".pom"), strings.Replace(body, "ø", "\x00", 1)), http.StatusBadRequest, "line 2: illegal character code U+0000")
		},
		"a declared encoding is decoded": func(t *testing.T, r repo) {
			for declared, c := range map[string]struct {
				encoding.Encoding
				name string
			}{"ISO-8859-1": {charmap.ISO8859_1, "Søren"}, "Shift_JIS": {japanese.ShiftJIS, "表示"}} {
				text := `<?xml version="1.0" encoding="` + declared + `"?>` + pluginMetadata("p", c.name)
				r.store("com/maven-metadata.xml", testenv.Must(c.NewEncoder().String(text))(t))
				testenv.Equal(t, declared, r.metadata("com/").Plugins, []plugin{{"R & D", "p", c.name}})
			}
		},
		"checksum files": func(t *testing.T, r repo) {
			r.store(lib("1", ".jar"), "jar")
			r.store(lib("1", ".jar.md5"), sums("jar")[".md5"]) // Else a wrong one would take the file back.
			for content, status := range map[string]int{"jar": http.StatusCreated, "other": http.StatusBadRequest} {
				sum := sums(content)[".sha1"]
				forms := savedForms(t, strings.ToUpper(sum)+"\n")
				for _, layout := range []string{
					"%s  lib-1.jar\n", "%s *lib-1.jar", "%s  lib-1.jar\x00", `\%s  target\\lib-1.jar`, "SHA1 (lib-1.jar) = %s", "SHA1(lib-1.jar)= %s",
					"SHA1 hash of lib-1.jar:\r\n%s\r\nCertUtil: -hashfile command completed successfully.\r\n",
				} {
					forms[layout] = fmt.Sprintf(layout, sum)
				}
				for name, text := range forms {
					reply := r.put(lib("1", ".jar.sha1"), text)
					if reply.StatusCode != status || status != http.StatusCreated && !strings.Contains(reply.Status, sum+" was declared") {
						t.Errorf("%q of %q: got %s", name, content, reply.Status)
					}
				}
			}
			for _, text := range []string{"", "<html>", sums("jar")[".md5"], sums("jar")[".sha256"]} {
				refused(t, r.put(lib("1", ".jar.sha1"), text), http.StatusBadRequest, "40 hex digits")
			}
		},
	}.run(t, nil)
}
