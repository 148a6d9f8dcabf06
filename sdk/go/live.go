package authz

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
)

// Reader reads a cluster as it is now. An answer from a cache or an informer could miss a new
// restriction. Its methods are called from several goroutines at once.
type Reader interface {
	// Get returns an object's JSON as the API server gives it, or nil if the object does not exist.
	// It is never asked for a Secret.
	Get(ctx context.Context, key ObjectKey) ([]byte, error)
	// List returns the JSON of every object of a kind, to the last page.
	List(ctx context.Context, kind Kind) ([][]byte, error)
	// Secret returns nil if the Secret does not exist. A caller that may not read Secrets sends pin
	// to the model gateway, which answers with the UID.
	Secret(ctx context.Context, key ObjectKey, pin SecretPin) (*Secret, error)
}

// ResolveLive resolves a run from the objects that it needs, and then reads them all a second time.
// If any has changed in between, the run is refused, so a decision never mixes two states of the
// cluster. A refusal is a [*Denial]. An error of the reader is wrapped, and is no verdict.
func (c *Component) ResolveLive(ctx context.Context, reader Reader, request Request) (Resolution, error) {
	var cluster Cluster
	first := request
	first.WithOperation = false
	resolution, err := c.readAndResolve(ctx, reader, &cluster, first)
	if err != nil {
		return Resolution{}, err
	}

	// The Secret is pinned once: the gateway checks its UID on every call.
	lookups := slices.DeleteFunc(slices.Clone(cluster.Searched), func(lookup Lookup) bool {
		return lookup.One != nil && lookup.One.Kind == KindSecret
	})
	if cluster.Objects, err = readAll(ctx, reader, lookups); err != nil {
		return Resolution{}, err
	}
	request.FirstRead = &resolution.ReadSet
	return c.readAndResolve(ctx, reader, &cluster, request)
}

// ResolveLiveOnce resolves from one read of each object. That is enough to give to
// [Component.Revalidate], where the saved decision is the other read, but not to sign.
func (c *Component) ResolveLiveOnce(ctx context.Context, reader Reader, request Request) (Resolution, error) {
	return c.readAndResolve(ctx, reader, &Cluster{}, request)
}

func (c *Component) readAndResolve(ctx context.Context, reader Reader, cluster *Cluster, request Request) (Resolution, error) {
	for {
		resolution, err := c.Resolve(ctx, *cluster, request)
		var incomplete *Incomplete
		if !errors.As(err, &incomplete) {
			return resolution, err
		}
		var lookups []Lookup
		for _, need := range incomplete.Needs {
			cluster.Searched = append(cluster.Searched, need.Lookup)
			if need.Pin == nil {
				lookups = append(lookups, need.Lookup)
			} else if secret, err := reader.Secret(ctx, *need.Lookup.One, *need.Pin); err != nil {
				return Resolution{}, unreadable(err)
			} else if secret != nil {
				cluster.Secrets = append(cluster.Secrets, *secret)
			}
		}
		objects, err := readAll(ctx, reader, lookups)
		if err != nil {
			return Resolution{}, err
		}
		cluster.Objects = append(cluster.Objects, objects...)
	}
}

// readAll makes all the reads concurrently. One run needs about 30 at the most.
func readAll(ctx context.Context, reader Reader, lookups []Lookup) ([][]byte, error) {
	found := make([][][]byte, len(lookups))
	failures := make([]error, len(lookups))
	var reads sync.WaitGroup
	for i, lookup := range lookups {
		reads.Add(1)
		go func() {
			defer reads.Done()
			if lookup.All != nil {
				found[i], failures[i] = reader.List(ctx, *lookup.All)
			} else if object, err := reader.Get(ctx, *lookup.One); object != nil || err != nil {
				found[i], failures[i] = [][]byte{object}, err
			}
		}()
	}
	reads.Wait()
	if err := errors.Join(failures...); err != nil {
		return nil, unreadable(err)
	}
	return slices.Concat(found...), nil
}

func unreadable(err error) error {
	return fmt.Errorf("authz: the cluster cannot be read: %w", err)
}
