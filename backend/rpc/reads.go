package rpc

import (
	"context"
	"sync/atomic"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"

	"github.com/stowage-registry/stowage/backend/admission"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/internal/fair"
)

// A few streams get wide buffers, for speed. The rest get narrow ones, so that a
// thousand slow downloads take little memory.
const (
	wideChunkBytes, narrowChunkBytes = 128 << 10, 16 << 10
	maxWideStreams                   = 32
)

var openStreams atomic.Int64

// chunkBuffers returns two, for content of a size that may be unknown. In one process the
// receiver reads a chunk after Send returns, and is done with it by the time the next Send does.
func chunkBuffers(size int64) (buffers [2][]byte, done func()) {
	most := int64(wideChunkBytes)
	if openStreams.Add(1) > maxWideStreams {
		most = narrowChunkBytes
	}
	if size >= 0 {
		most = min(most, size+1)
	}
	return [2][]byte{make([]byte, most), make([]byte, most)}, func() { openStreams.Add(-1) }
}

// meter holds one call to its tenant's share of reads. A shim does that itself for a whole request.
type meter struct {
	tenant fair.Tenant
	// gate is nil unless the profile's limits apply, and read unless the call is paced.
	gate *admission.Gate
	read *fair.Read
}

func (m *meter) begin(ctx context.Context, parts *Parts, c *call) (err error) {
	m.tenant = c.tenant
	byShim := parts.isShimKey(c.headers.Metered)
	if byShim && c.inProcess {
		return nil
	}
	if !c.readsContent {
		if c.repository != nil {
			parts.Reads.Note(c.tenant)
		}
		return nil
	}
	if c.limited = !byShim && parts.Gate.LimitsReads(); c.limited {
		m.gate = parts.Gate
		if err := m.gate.AdmitRead(ctx, m.tenant, 0); err != nil {
			return err
		}
	}
	m.read, err = parts.Reads.Begin(ctx)
	return err
}

func (m *meter) sending(ctx context.Context, message proto.Message) error {
	if m.gate == nil && m.read == nil {
		return nil
	}
	bytes := max(int64(proto.Size(message)), 1)
	switch {
	case m.gate == nil:
	case bytes > wideChunkBytes*2:
		m.gate.ChargeRead(ctx, m.tenant, bytes) // Held back whole, it could look like a stall.
	default:
		if err := m.gate.AdmitRead(ctx, m.tenant, bytes); err != nil {
			return err
		}
	}
	if m.read != nil {
		m.read.Sending(ctx, bytes)
	}
	return nil
}

func (m *meter) end() {
	if m.read != nil {
		m.read.End()
	}
}

// AdmitRead counts nothing for a caller who cannot read the repository, and whom the read itself will tell so.
func (s admissionService) AdmitRead(ctx context.Context, request *v1.AdmitReadRequest) (*v1.AdmitReadResponse, error) {
	c := callOf(ctx)
	if request.GetBytes() < 0 || request.GetBytes() > fair.StepBytes {
		return nil, connect.Errorf(connect.CodeInvalidArgument, "bytes must be between 0 and %d", fair.StepBytes)
	}
	response := &v1.AdmitReadResponse{Principal: c.principal.Name, Limited: c.byShim && s.Gate.LimitsReads()}
	if !response.GetLimited() || publicOrReader(ctx, c, request) != nil {
		return response, nil
	}
	return response, s.Gate.AdmitRead(ctx, fair.Tenant{Namespace: c.scope.Namespace, Principal: c.principal.Name}, request.GetBytes())
}
