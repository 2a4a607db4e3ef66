package oci_test

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/internal/testenv"
)

func TestBadInput(t *testing.T) {
	cases{
		"names": func(_ *testing.T, i image) {
			for name, cause := range map[string]string{
				"../oci/app": "..", "%2e%2e/oci/app": "..", "a%2f..%2fb": "..", "./app": "segment", "App": "lower-case", "a..b": "not valid",
				"a%00": "control", "a%ff": "UTF-8", "a%22b": "not valid", strings.Repeat("n", 255-len(i.repository)): "too long",
			} {
				bad := i.named(name)
				for _, reply := range []testenv.Reply{bad.get("tags/list"), bad.post(digest.FromString("x"), []byte("x")), bad.put("latest", indexOf())} {
					i.refused(reply, http.StatusBadRequest, "NAME_INVALID", cause)
				}
			}
			i.refused(i.put("..", indexOf()), http.StatusBadRequest, "NAME_INVALID")
			i.wantNothing()
		},
		"routes": func(_ *testing.T, i image) {
			i.refused(i.get("/v2/library/alpine/tags/list"), http.StatusNotFound, "NAME_UNKNOWN", "NAMESPACE/REPOSITORY/IMAGE")
			i.refused(i.get("/v2/main/missing/app/tags/list"), http.StatusNotFound, "NAME_UNKNOWN")
			i.refused(i.do(http.MethodPost, "/v2/main/npm/app/blobs/uploads/", nil), http.StatusNotFound, "NAME_UNKNOWN", "another format")
			i.refused(i.get("unknown/route"), http.StatusNotFound, "UNSUPPORTED")
			reply := i.do(http.MethodPost, "manifests/latest", nil)
			i.refused(reply, http.StatusMethodNotAllowed, "UNSUPPORTED")
			i.header(reply, "Allow", "GET, HEAD, PUT, DELETE")
		},
		"digests": func(_ *testing.T, i image) {
			hex := digest.FromString("x").Encoded()
			for _, bad := range []string{"sha256:", "sha256:" + hex[1:], "sha256:" + strings.ToUpper(hex), "sha512:" + hex, "md5:" + hex[:32], digest.SHA384.FromString("x").String()} {
				for _, reply := range []testenv.Reply{
					i.get("blobs/" + bad), i.delete("blobs/" + bad), i.get("manifests/" + bad), i.delete("manifests/" + bad), i.get("referrers/" + bad),
					i.put(bad, indexOf()), i.post(digest.Digest(bad), []byte("x")),
				} {
					i.refused(reply, http.StatusBadRequest, "DIGEST_INVALID")
				}
			}
			i.refused(i.do(http.MethodPost, "blobs/uploads/?digest-algorithm=md5", nil), http.StatusBadRequest, "DIGEST_INVALID", "md5")
			i.refused(i.put("sha256:"+hex, indexOf()), http.StatusBadRequest, "DIGEST_INVALID")
			i.refused(i.put(digest.SHA512.FromString("x").String(), indexOf()), http.StatusBadRequest, "DIGEST_INVALID")
			i.wantNothing()
		},
		"tags": func(t *testing.T, i image) {
			byDigest := testenv.Digest(encode(t, indexOf()))
			for _, bad := range []string{"-a", "a+b", strings.Repeat("t", 129), byDigest + "?tag=ok&tag=", byDigest + "?tag=ok&tag=a%0d%0ab"} {
				i.refused(i.put(bad, indexOf()), http.StatusBadRequest, "MANIFEST_INVALID", "not a valid tag")
			}
			i.refused(i.put(byDigest+"?tag=a;b", indexOf()), http.StatusBadRequest, "MANIFEST_INVALID", "query")
			i.refused(i.put(byDigest+"?"+strings.Repeat("tag=a&", 101), indexOf()), http.StatusRequestURITooLong, "MANIFEST_INVALID", "100")
			i.wantNothing()
		},
		"truncated bodies": func(t *testing.T, i image) {
			// What arrives is valid by itself, so only the declared length tells.
			for _, sent := range [][]byte{encode(t, indexOf()), withField(t, indexOf(), `"x":"`+strings.Repeat("x", large)+`"`)} {
				query := "?digest=" + testenv.Digest(sent)
				for _, c := range [][2]string{{http.MethodPost, "blobs/uploads/" + query}, {http.MethodPut, i.begin("") + query}, {http.MethodPut, "manifests/latest"}} {
					counted := i.DoRaw(t, c[0], i.path(c[1]), sent, true, fmt.Sprint("Content-Length: ", len(sent)+1))
					i.refused(counted, http.StatusBadRequest, "SIZE_INVALID", "truncated")
					chunked := i.DoRaw(t, c[0], i.path(c[1]), fmt.Appendf(nil, "%x\r\n%s\r\n", len(sent), sent), true, "Transfer-Encoding: chunked")
					i.refused(chunked, http.StatusBadRequest, "SIZE_INVALID", "truncated")
				}
			}
			i.wantNothing()
		},
		"wrong bytes harm no stored blob": func(_ *testing.T, i image) {
			for name, size := range sizes {
				blob := i.blob(testenv.Bytes(name, size))
				i.refused(i.post(blob.Digest, make([]byte, size)), http.StatusBadRequest, "DIGEST_INVALID")
				i.serves(blobPath(blob), blob.Digest)
			}
		},
	}.run(t, testenv.Options{})
}

func TestBadManifests(t *testing.T) {
	// keeping returns a check that a manifest is refused, and changes nothing.
	keeping := func(t *testing.T, i image) func(document any, code, cause string, headers ...string) {
		kept := i.push("latest", i.manifest())
		return func(document any, code, cause string, headers ...string) {
			t.Helper()
			before := i.Stored(t, i.repository)
			i.refused(i.put("latest", document, headers...), http.StatusBadRequest, code, cause)
			i.serves("manifests/latest", kept.Digest)
			testenv.Equal(t, "stored", i.Stored(t, i.repository), before)
		}
	}
	cases{
		"malformed": func(t *testing.T, i image) {
			refused, good := keeping(t, i), string(encode(t, i.manifest()))
			const index = `{"schemaVersion":2,"manifests":`
			for body, cause := range map[string]string{
				"": "malformed JSON", good[:len(good)-1]: "malformed JSON", good + "{}": "malformed JSON", "[]": "malformed JSON",
				"\uFEFF" + good: "byte order mark", "\xff\xfe{\x00}\x00": "UTF-8", `{"x":"caf` + "\xe9\"," + good[1:]: "UTF-8",
				"null": "schemaVersion", `{"schemaVersion":1,"fsLayers":[]}`: "schemaVersion", `{"schemaVersion":2}`: "no config",
				`{"schemaVersion":2,"mediaType":"text/html"}`: "text/html",
				`{"annotations":{"a":1},` + good[1:]:          "annotations",
				`{"subject":{"digest":"x"},` + good[1:]:       "subject",
				`{"manifests":[{}],` + good[1:]:               "both",
				index + `{}}`:                                 "malformed JSON",
				index + `[1]}`:                                "descriptor",
				index + `[null]}`:                             "not a digest",
			} {
				refused([]byte(body), "MANIFEST_INVALID", cause)
			}
			refused([]byte(good), "MANIFEST_INVALID", "sent as", "Content-Type: "+dockerManifest)
		},
		"missing content": func(t *testing.T, i image) {
			refused := keeping(t, i)
			missing := describe(ocispec.MediaTypeImageLayer, []byte("missing"))
			embedded, foreign := missing, missing
			embedded.Data, foreign.URLs = []byte("missing"), []string{"https://layers.invalid/"}
			for _, layers := range [][]ocispec.Descriptor{{missing}, {embedded}, {foreign, missing}, {missing, foreign}, {i.named("other").blob([]byte("theirs"))}} {
				refused(i.manifest(layers...), "MANIFEST_BLOB_UNKNOWN", layers[0].Digest.String())
			}
			child := i.blob(encode(t, indexOf()))
			child.MediaType = ocispec.MediaTypeImageIndex
			refused(indexOf(child), "MANIFEST_BLOB_UNKNOWN", child.Digest.String())
		},
		"wrong sizes": func(t *testing.T, i image) {
			refused, layer := keeping(t, i), i.blob([]byte("layer"))
			longer, negative := layer, layer
			longer.Size, negative.Size = 6, -1
			refused(i.manifest(longer), "SIZE_INVALID", "6 were declared")
			refused(i.manifest(negative), "MANIFEST_INVALID", "wrong size")
			refused(i.manifest(layer, longer), "MANIFEST_INVALID", "wrong size")
		},
	}.run(t, testenv.Options{})
}

// flood declares a length, or -1 for none, and sends bytes until it is answered.
func (i image) flood(method, path string, length int64) (status int, body string) {
	i.t.Helper()
	request := testenv.Must(http.NewRequestWithContext(i.t.Context(), method, i.URL+i.path(path), testenv.Stream("flood")))(i.t)
	request.ContentLength = length
	request.Header.Set("Authorization", "Bearer "+testenv.AdminToken)
	response, err := http.DefaultClient.Do(request)
	testenv.Check(i.t, err)
	defer response.Body.Close()
	return response.StatusCode, string(testenv.Must(io.ReadAll(response.Body))(i.t))
}

// floodEveryUpload never ends a body, so an answer proves that none was waited for.
func (i image) floodEveryUpload(length int64, limit string) {
	i.t.Helper()
	query := "?digest=" + testenv.Digest(nil)
	for _, c := range [][2]string{{http.MethodPost, "blobs/uploads/" + query}, {http.MethodPatch, i.begin("")}, {http.MethodPut, i.begin("") + query}} {
		if status, body := i.flood(c[0], c[1], length); status != http.StatusRequestEntityTooLarge || !strings.Contains(body, limit) {
			i.t.Errorf("%s: got %d %s, want 413 and %s", c[0], status, body, limit)
		}
	}
	i.wantNothing()
}

func TestDefaultLimits(t *testing.T) {
	cases{
		"blob size": func(_ *testing.T, i image) { i.floodEveryUpload(50<<30+1, "max_blob_size, 50 GiB") },
		"manifest size": func(t *testing.T, i image) {
			declared := i.DoRaw(t, http.MethodPut, i.path("manifests/latest"), nil, false, fmt.Sprint("Content-Length: ", 4<<20+1))
			i.refused(declared, http.StatusRequestEntityTooLarge, "SIZE_INVALID", "max_manifest_size, 4.0 MiB")
			status, body := i.flood(http.MethodPut, "manifests/latest", -1)
			testenv.Equal(t, "status of "+body, status, http.StatusRequestEntityTooLarge)
			i.wantNothing()
		},
		"references": func(_ *testing.T, i image) {
			layers := slices.Repeat([]ocispec.Descriptor{i.blob(nil)}, 1001)
			i.push("", i.manifest(layers[:999]...))
			i.push("", indexOf(layers[:1000]...))
			for _, document := range []any{i.manifest(layers[:1000]...), indexOf(layers...)} {
				i.refused(i.put("latest", document), http.StatusRequestEntityTooLarge, "MANIFEST_INVALID", "max_manifest_references is 1000")
			}
			i.wantTags()
		},
		"nesting": func(t *testing.T, i image) {
			nested := func(depth int) []byte {
				return withField(t, indexOf(), `"text":"\\\"`+strings.Repeat("[", 200)+`","x":`+strings.Repeat("[", depth-1)+strings.Repeat("]", depth-1))
			}
			i.refused(i.put("latest", nested(101)), http.StatusBadRequest, "MANIFEST_INVALID", "max_nesting_depth, 100")
			i.wantNothing()
			i.push("latest", nested(100))
		},
	}.run(t, testenv.Options{})
}

func TestConfiguredLimits(t *testing.T) {
	cases{
		"blob size, as read": func(_ *testing.T, i image) {
			i.floodEveryUpload(-1, "max_blob_size, 1.0 MiB")
			session, content := i.begin(""), make([]byte, 1<<20)
			i.do(http.MethodPatch, session, content).Want(http.StatusAccepted)
			i.refused(i.do(http.MethodPatch, session, []byte{0}), http.StatusRequestEntityTooLarge, "SIZE_INVALID", "max_blob_size")
			i.finish(session, digest.FromBytes(content), nil).Want(http.StatusCreated)
		},
		"versions": func(t *testing.T, i image) {
			i.push("a", indexOf())
			i.push("b", i.manifest())
			i.refused(i.put("c", withField(t, indexOf(), `"x":1`)), http.StatusRequestEntityTooLarge, "SIZE_INVALID", "max_package_versions")
			i.push("d", indexOf())
			i.wantTags("a", "b", "d")
		},
		"open sessions": func(_ *testing.T, i image) {
			i = i.asRole("publisher")
			var session string
			for range 5 {
				session = i.begin("")
			}
			i.refused(i.do(http.MethodPost, "blobs/uploads/", nil), http.StatusRequestEntityTooLarge, "SIZE_INVALID", "max_open_uploads")
			i.finish(session, digest.FromString(""), nil).Want(http.StatusCreated)
			i.delete(i.begin("")).Want(http.StatusNoContent)
			i.begin("")
		},
		"parse memory": func(t *testing.T, i image) {
			reply := i.put("latest", withField(t, indexOf(), `"x":"`+strings.Repeat("x", 900<<10)+`"`))
			i.refused(reply, http.StatusServiceUnavailable, "UNAVAILABLE", "max_parse_memory")
			if reply.Header.Get("Retry-After") == "" {
				t.Error("there is no Retry-After")
			}
			i.push("latest", withField(t, indexOf(), `"x":"`+strings.Repeat("x", 400<<10)+`"`))
		},
		"quota": func(t *testing.T, i image) {
			testenv.Must(i.Admin.Namespaces.SetQuota(t.Context(), &v1.SetQuotaRequest{Namespace: i.namespace, QuotaBytes: new(int64(small))}))(t)
			blob := i.blob(make([]byte, small))
			i.refused(i.post(digest.FromString("x"), []byte("x")), http.StatusForbidden, "DENIED", "quota")
			i.refused(i.put("latest", indexOf()), http.StatusForbidden, "DENIED", "quota")
			i.beside("free").mount(blob.Digest, "").Want(http.StatusCreated)
			i.serves(blobPath(blob), blob.Digest)
		},
	}.run(t, testenv.Options{Settings: testenv.Settings{
		"max_blob_size": "1MiB", "max_package_versions": "2", "max_open_uploads": "5", "max_parse_memory": "512KiB",
	}})
}

func TestFullDisk(t *testing.T) {
	cases{"uploads are refused, and reads and deletes go on": func(t *testing.T, i image) {
		layer := i.blob(testenv.Bytes("layer", large))
		pushed := i.push("latest", i.manifest(layer))
		settings := maps.Clone(i.Settings)
		settings["min_free_space"] = "1000TiB"
		i.Registry = testenv.Start(t, testenv.Options{Settings: settings, Split: i.URL != i.BackendURL})

		// The database is on a disk of its own here, so only what needs the store is refused.
		before, content := i.Stored(t, i.repository), withField(t, indexOf(), `"x":"`+strings.Repeat("x", large)+`"`)
		for _, reply := range []testenv.Reply{i.do(http.MethodPatch, i.begin(""), content), i.post(digest.FromBytes(content), content), i.put("latest", content)} {
			i.refused(reply, http.StatusInsufficientStorage, "UNKNOWN", "disk is full", "min_free_space")
		}
		testenv.Equal(t, "stored", i.Stored(t, i.repository), before)
		i.serves("manifests/latest", pushed.Digest)
		i.serves(blobPath(layer), layer.Digest)
		i.delete(manifestPath(pushed)).Want(http.StatusAccepted)
	}}.run(t, testenv.Options{})
}
