package servers

import (
	"context"
	"fmt"
	"strings"

	"github.com/stowage-registry/stowage/bench/load"
	"github.com/stowage-registry/stowage/client"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

// startUpstream returns a Stowage that anyone can read.
func (s *site) startUpstream(ctx context.Context) (*load.Registry, error) {
	if s.upstream != nil {
		return s.upstream, nil
	}
	place, err := s.newSite("upstream")
	if err != nil {
		return nil, err
	}
	own, err := place.backend(ctx)
	if err != nil {
		return nil, err
	}
	s.upstream = own.Registry
	return s.upstream, Open(ctx, own.admin)
}

// Open makes the repositories of a new Stowage public, so that it can be an upstream.
func Open(ctx context.Context, admin *client.Client) error {
	for _, format := range usualFormats {
		if _, err := admin.Repositories.UpdateRepository(ctx, &v1.UpdateRepositoryRequest{Repository: "main/" + string(format), Public: new(true)}); err != nil {
			return err
		}
	}
	return nil
}

// AddCaches gives a new Stowage virtual repositories as a team has them, each with a hosted
// member and then a remote one. It returns their URLs.
func AddCaches(ctx context.Context, admin *client.Client, url string, upstream *load.Registry) (map[load.Format]string, error) {
	for _, format := range usualFormats {
		hosted := "main/" + string(format)
		members := []*v1.Member{{Repository: hosted, TakesPublishes: true}, {Repository: hosted + "-cache"}}
		for _, request := range []*v1.CreateRepositoryRequest{
			{Repository: hosted + "-cache", Kind: v1.RepositoryKind_REPOSITORY_KIND_REMOTE, Remote: &v1.RemoteSettings{UpstreamUrl: upstream.URLs[format]}},
			{Repository: hosted + "-all", Kind: v1.RepositoryKind_REPOSITORY_KIND_VIRTUAL, Virtual: &v1.VirtualSettings{Members: members}},
		} {
			request.Format = formatOf(format)
			if _, err := admin.Repositories.CreateRepository(ctx, request); err != nil {
				return nil, err
			}
		}
	}
	return routesOf(url, "-all", usualFormats), nil
}

// asCache starts a server in front of the upstream.
func (s *site) asCache(ctx context.Context, start func(upstream *load.Registry) (*Server, error)) (*Server, error) {
	upstream, err := s.startUpstream(ctx)
	if err != nil {
		return nil, fmt.Errorf("start the upstream: %w", err)
	}
	server, err := start(upstream)
	if err != nil {
		return nil, err
	}
	server.Registry.Origin, server.Reach = upstream, load.Caching
	return server, nil
}

func (s *site) stowageAsCache(ctx context.Context) (*Server, error) {
	return s.asCache(ctx, func(upstream *load.Registry) (*Server, error) {
		own, err := s.backend(ctx, "STOWAGE_UPSTREAM_ALLOWED_NETWORKS=127.0.0.1/32")
		if err == nil {
			own.Registry.URLs, err = AddCaches(ctx, own.admin, own.url, upstream)
		}
		return own.Server, err
	})
}

func (s *site) verdaccioAsCache(ctx context.Context) (*Server, error) {
	return s.asCache(ctx, func(upstream *load.Registry) (*Server, error) {
		return s.verdaccioWith(ctx, fmt.Sprintf(`
uplinks: {upstream: {url: %q, maxage: 30m}}
packages: {"**": {access: $all, proxy: upstream}}
`, upstream.URLs[load.NPM]))
	})
}

// nginxAsCache keeps every answer, whatever its headers say.
func (s *site) nginxAsCache(ctx context.Context) (*Server, error) {
	return s.asCache(ctx, func(upstream *load.Registry) (*Server, error) {
		origin, _, _ := strings.Cut(upstream.URLs[load.NPM], "/npm/")
		server, err := s.nginxWith(ctx, "proxy_cache_path files/cache keys_zone=all:1m use_temp_path=off;",
			"location / { tcp_nopush off; proxy_pass "+origin+"; proxy_cache all; proxy_cache_valid 200 1h; proxy_cache_lock on; proxy_ignore_headers Cache-Control; }")
		if err == nil {
			server.Registry.URLs = routesOf(strings.TrimSuffix(server.Registry.URLs[load.Maven], "/"), "", usualFormats)
		}
		return server, err
	})
}
