// Package counterbuf is the accounting.Buffer on Redis.
//
// A scope's traffic is summed in a hash, which a drain renames to end in
// ":flushed". The hash gets its batch id when it is created, so a copy that comes
// back with an old snapshot of Redis is known to have been applied.
package counterbuf

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/google/uuid"
	"github.com/redis/go-redis/v9"

	"github.com/stowage-registry/stowage/backend/accounting"
)

var (
	//go:embed add.lua
	addSource string
	//go:embed claim.lua
	claimSource string
	//go:embed stage.lua
	stageSource string
	//go:embed release.lua
	releaseSource string

	addScript, claimScript     = redis.NewScript(addSource), redis.NewScript(claimSource)
	stageScript, releaseScript = redis.NewScript(stageSource), redis.NewScript(releaseSource)
)

// Buffer is safe for concurrent use, from several processes too.
type Buffer struct {
	redis  *redis.Client
	prefix string
	log    *slog.Logger
	down   atomic.Bool
}

// New keeps its keys apart from other installations'. The client must not retry.
func New(client *redis.Client, installation uuid.UUID, log *slog.Logger) *Buffer {
	return &Buffer{redis: client, prefix: "stowage:{" + installation.String() + "}:counters:", log: log}
}

func (b *Buffer) lastBatch() string { return b.prefix + "batch" }

func (b *Buffer) dirty(family accounting.Family) string { return b.prefix + "dirty:" + string(family) }

// holding is the set of scopes that have a hash, whether or not they are marked.
func (b *Buffer) holding(family accounting.Family) string {
	return b.prefix + "holding:" + string(family)
}

func (b *Buffer) live(scope accounting.Scope) string { return b.prefix + "traffic:" + scope.Member() }

func (b *Buffer) staged(scope accounting.Scope) string { return b.live(scope) + ":flushed" }

// Add implements accounting.Buffer.
func (b *Buffer) Add(ctx context.Context, tallies []accounting.Tally, others []accounting.Scope) error {
	// Marks are safe to lose, so they go first and find out whether Redis answers.
	// The traffic follows on their connection, since another may not be had.
	conn := b.redis.Conn()
	defer conn.Close()
	marks := others
	for _, tally := range tallies {
		marks = append(marks, tally.Scope)
	}
	if err := b.mark(ctx, conn, marks); err != nil {
		return errors.Join(accounting.ErrNotSent, err)
	}
	if len(tallies) == 0 {
		return nil
	}
	keys, arguments := []string{b.lastBatch()}, make([]any, 0, 4*len(tallies))
	for _, tally := range tallies {
		family := tally.Scope.Family()
		keys = append(keys, b.live(tally.Scope), b.dirty(family), b.holding(family))
		arguments = append(arguments, tally.Scope.Member(), int64(tally.Day), tally.Downloads, tally.EgressBytes)
	}
	return b.observe(ctx, addScript.Run(ctx, conn, keys, arguments...).Err())
}

// Mark implements accounting.Buffer.
func (b *Buffer) Mark(ctx context.Context, scopes []accounting.Scope) error {
	return b.mark(ctx, b.redis, scopes)
}

func (b *Buffer) mark(ctx context.Context, via redis.Cmdable, scopes []accounting.Scope) error {
	members := map[accounting.Family][]string{}
	for _, scope := range scopes {
		members[scope.Family()] = append(members[scope.Family()], scope.Member())
	}
	_, err := via.Pipelined(ctx, func(pipe redis.Pipeliner) error {
		for family, marked := range members {
			pipe.SAdd(ctx, b.dirty(family), marked)
		}
		return nil
	})
	return b.observe(ctx, err)
}

// Claim implements accounting.Buffer.
func (b *Buffer) Claim(ctx context.Context, family accounting.Family, unmarked bool) ([]string, error) {
	keys := []string{b.dirty(family)}
	if unmarked {
		keys = append(keys, b.holding(family))
	}
	members, err := claimScript.Run(ctx, b.redis, keys).StringSlice()
	return members, b.observe(ctx, err)
}

// Stage implements accounting.Buffer.
func (b *Buffer) Stage(ctx context.Context, scopes []accounting.Scope, floor int64) (batches []accounting.Batch, err error) {
	keys, arguments := []string{b.lastBatch()}, []any{floor}
	for _, scope := range scopes {
		keys = append(keys, b.live(scope), b.staged(scope), b.holding(scope.Family()))
		arguments = append(arguments, scope.Member())
	}
	hashes, err := stageScript.Run(ctx, b.redis, keys, arguments...).StringSlice()
	if err != nil {
		return nil, b.observe(ctx, err)
	}
	for i, hash := range hashes {
		if hash != "" {
			batches = append(batches, decodeBatch(scopes[i], strings.Fields(hash)))
		}
	}
	return batches, b.observe(ctx, nil)
}

// decodeBatch reads a hash's fields and values, and skips any that add.lua did not write.
func decodeBatch(scope accounting.Scope, words []string) accounting.Batch {
	batch := accounting.Batch{Scope: scope}
	for ; len(words) >= 2; words = words[2:] {
		name, suffix, _ := strings.Cut(words[0], ":")
		day, dayErr := strconv.ParseInt(suffix, 10, 24)
		value, err := strconv.ParseInt(words[1], 10, 64)
		tally := accounting.Tally{Scope: scope, Day: accounting.Day(day)}
		switch {
		case err != nil || value < 0:
		case name == "batch":
			batch.ID = value
		case name == "downloads" && dayErr == nil && day >= 0:
			tally.Downloads = value
		case name == "egress" && dayErr == nil && day >= 0:
			tally.EgressBytes = value
		}
		if tally.Traffic != (accounting.Traffic{}) {
			batch.Tallies = append(batch.Tallies, tally)
		}
	}
	return batch
}

// Release implements accounting.Buffer.
func (b *Buffer) Release(ctx context.Context, batches []accounting.Batch) error {
	var keys []string
	var arguments []any
	for _, batch := range batches {
		family := batch.Scope.Family()
		keys = append(keys, b.live(batch.Scope), b.staged(batch.Scope), b.dirty(family), b.holding(family))
		arguments = append(arguments, batch.Scope.Member(), batch.ID)
	}
	return b.observe(ctx, releaseScript.Run(ctx, b.redis, keys, arguments...).Err())
}

// observe logs only the start and the end of an outage.
func (b *Buffer) observe(ctx context.Context, err error) error {
	switch wasDown := b.down.Swap(err != nil); {
	case err != nil && !wasDown:
		b.log.WarnContext(ctx, "Redis does not answer, so traffic is counted in the database", "error", err)
	case err == nil && wasDown:
		b.log.InfoContext(ctx, "Redis answers again, and buffers the traffic counters")
	}
	if err != nil {
		return fmt.Errorf("redis: %w", err)
	}
	return nil
}
