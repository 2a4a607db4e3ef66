package load

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"
)

const imageLayers = 3

func (f family) layers(first, count int) []blob {
	layers := make([]blob, count)
	for i := range layers {
		layers[i] = f.blob(first + i)
	}
	return layers
}

// pushed is an image with the tag v1.
type pushed struct {
	image
	manifest blob
	layers   []blob
}

func pushImage(ctx context.Context, r *Registry, layers, size int) (p pushed, err error) {
	name := unique("read")
	target, err := r.origin().image(ctx, name)
	if err != nil {
		return p, err
	}
	p.layers = newFamily(size).layers(0, layers)
	if p.manifest, err = target.push(ctx, "v1", p.layers...); err != nil {
		return p, err
	}
	if p.image, err = r.image(ctx, name); err != nil {
		return p, err
	}
	return p, p.getManifest(ctx, "v1", p.manifest)
}

func manifestGet(ctx context.Context, r *Registry, _ Scale) (Job, error) {
	p, err := pushImage(ctx, r, imageLayers, usualSize)
	return Job{Do: func(ctx context.Context, _ int) error { return p.getManifest(ctx, "v1", p.manifest) }}, err
}

func blobHead(ctx context.Context, r *Registry, _ Scale) (Job, error) {
	p, err := pushImage(ctx, r, 1, usualSize)
	return Job{Do: func(ctx context.Context, _ int) error { return p.headBlob(ctx, p.layers[0]) }}, err
}

func blobGet(ctx context.Context, r *Registry, _ Scale) (Job, error) {
	p, err := pushImage(ctx, r, 1, usualSize)
	return Job{Do: func(ctx context.Context, _ int) error { return p.getBlob(ctx, p.layers[0]) }}, err
}

func largeBlobGet(ctx context.Context, r *Registry, scale Scale) (Job, error) {
	p, err := pushImage(ctx, r, 1, scale.Large)
	return Job{Bytes: int64(scale.Large), Do: func(ctx context.Context, _ int) error { return p.getBlob(ctx, p.layers[0]) }}, err
}

// parallelPull reads the manifest, and then all eight layers at once.
func parallelPull(ctx context.Context, r *Registry, scale Scale) (Job, error) {
	const layers = 8
	p, err := pushImage(ctx, r, layers, scale.Large)
	return Job{Bytes: layers * int64(scale.Large), Do: func(ctx context.Context, _ int) error {
		if err := p.getManifest(ctx, "v1", p.manifest); err != nil {
			return err
		}
		var pulls errgroup.Group
		for _, layer := range p.layers {
			pulls.Go(func() error { return p.getBlob(ctx, layer) })
		}
		return pulls.Wait()
	}}, err
}

// imagePush spreads its images over some names, as a company's builds do.
func imagePush(_ context.Context, r *Registry, _ Scale) (Job, error) {
	files, prefix := newFamily(usualSize), unique("push")
	return Job{Do: func(ctx context.Context, n int) error {
		target, err := r.image(ctx, fmt.Sprint(prefix, "-", n%writtenNames))
		if err == nil {
			_, err = target.push(ctx, fmt.Sprint("v", n), files.layers(n*imageLayers, imageLayers)...)
		}
		return err
	}}, nil
}

const writtenNames = 64

func largeBlobPush(ctx context.Context, r *Registry, scale Scale) (Job, error) {
	files := newFamily(scale.Large)
	target, err := r.image(ctx, unique("large"))
	push := func(ctx context.Context, n int) error { return target.pushBlob(ctx, files.blob(n)) }
	return Job{Bytes: int64(scale.Large), Costly: true, Do: push}, err
}

func randomBlobs(ctx context.Context, r *Registry, scale Scale) (Job, error) {
	files, prefix := newFamily(scatteredSize), unique("random")
	images := make([]image, max(scale.Files/groupSize, 1))
	count, err := fill(ctx, len(images), scale.FillTime, func(ctx context.Context, n int) (err error) {
		if images[n], err = r.image(ctx, fmt.Sprint(prefix, "-", n)); err == nil {
			_, err = images[n].push(ctx, "v1", files.layers(n*groupSize, groupSize)...)
		}
		return err
	})
	return atRandom(count*groupSize, func(ctx context.Context, n int) error {
		return images[n/groupSize].getBlob(ctx, files.blob(n))
	}), err
}
