package npm

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/web"
)

const maxPredicateTypeBytes = 512

func (s *staging) addProvenance(ctx context.Context, publication *v1.Publication, bundle []byte) error {
	fields, err := parseManifest(bundle)
	if err != nil {
		return web.Refuse(http.StatusBadRequest, "the provenance bundle is not a JSON object")
	}
	upload, err := s.seal(ctx, bytes.NewReader(bundle))
	if err != nil {
		return err
	}
	publication.Files = append(publication.Files, &v1.FileSpec{
		Name:   fileStem(s.pkg, publication.GetVersion().GetName()) + provenanceSuffix,
		Source: &v1.FileSpec_UploadId{UploadId: upload.GetId()}, MediaType: web.JSON, Metadata: []byte(predicateTypeOf(fields)),
	})
	return nil
}

// predicateTypeOf reads the in-toto statement inside a Sigstore bundle.
func predicateTypeOf(bundle manifest) string {
	var payload []byte
	_ = json.Unmarshal(bundle.object("dsseEnvelope")["payload"], &payload)
	statement, _ := parseManifest(payload)
	return web.Summary(cmp.Or(stringOf(statement["predicateType"]), "https://slsa.dev/provenance/v1"), maxPredicateTypeBytes)
}

func (q *request) attestations(ctx context.Context) error {
	stream, err := q.Backend.Blobs.ReadBlob(ctx, &v1.ReadBlobRequest{Repository: q.repository, File: &v1.FileSelector{
		Package: q.pkg, By: &v1.FileSelector_Version{Version: q.subject}, Name: fileStem(q.pkg, q.subject) + provenanceSuffix,
	}})
	if err != nil {
		return err
	}
	defer stream.Close()
	memory := q.budget.Share()
	defer memory.Release()

	body := memory.Buffer()
	for {
		message, err := stream.Receive()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return err
		}
		if file := message.GetFile(); file != nil {
			_, _ = fmt.Fprintf(body, `{"attestations":[{"predicateType":%s,"bundle":`, quote(string(file.GetMetadata())))
		}
		if _, err := body.Write(message.GetChunk()); err != nil {
			return err
		}
	}
	web.Write(q.w, http.StatusOK, web.JSON, append(body.Bytes(), "}]}"...))
	return nil
}
