package authz

import (
	"context"
	"errors"
	"time"
)

const (
	maxRequestsPerCall = 4096
	maxClusterBytes    = 32 << 20
	maxRecords         = 200_000
)

// CompleteCluster returns a whole cluster: what is not among these does not exist. To read a live
// cluster only as far as needed, start with the zero [Cluster] instead.
func CompleteCluster(objects [][]byte, secrets []Secret) Cluster {
	cluster := Cluster{Objects: objects, Secrets: secrets}
	for _, kind := range kindCases {
		cluster.Searched = append(cluster.Searched, Lookup{All: &kind})
	}
	return cluster
}

// StartRequest asks to start a run, with the full admission window of 60 seconds.
func StartRequest(namespace, run, clusterID string, now time.Time) Request {
	return Request{
		Namespace:       namespace,
		Run:             run,
		ClusterID:       clusterID,
		Now:             now.Unix(),
		AdmissionWindow: 60,
		Operation:       string(OperationStart),
	}
}

// Resolve intersects the policies that select a run's namespace into a decision for that run. A
// refusal is a [*Denial], which lists every blocker.
func (c *Component) Resolve(ctx context.Context, cluster Cluster, request Request) (Resolution, error) {
	result := c.ResolveEach(ctx, cluster, []Request{request})[0]
	return result.Resolution, result.Err
}

// Result is what [Component.Resolve] would return for one request.
type Result struct {
	Resolution Resolution
	Err        error
}

// ResolveEach returns a result for each request, in order. The cluster is parsed once for thousands
// of them. A value that the interface cannot hold, such as a string that is not UTF-8, is a [*Mistake]
// for all the requests that share its call.
func (c *Component) ResolveEach(ctx context.Context, cluster Cluster, requests []Request) []Result {
	cluster.Objects = clipObjects(cluster.Objects)
	results := make([]Result, 0, len(requests))
	for len(results) < len(requests) {
		some := fitting(cluster, requests[len(results):])
		answers, err := c.resolve(ctx, cluster, some)
		if err == nil && (len(answers) == 0 || len(answers) > len(some)) {
			err = &Fault{Cause: errors.New("the answers do not match the requests")}
		}
		if err != nil {
			for range some {
				results = append(results, Result{Err: err})
			}
			continue
		}
		for _, answer := range answers {
			results = append(results, answer.result())
		}
	}
	return results
}

// fitting returns the first requests that one call can take. The objects and read sets in each
// request count toward the limits of the call.
func fitting(cluster Cluster, requests []Request) []Request {
	requests = requests[:min(len(requests), maxRequestsPerCall)]
	bytes := totalBytes(cluster.Objects)
	records := len(cluster.Objects)
	isWithin := func() bool { return bytes <= maxClusterBytes && records <= maxRecords }
	// If the cluster alone is too large, every request gets the same mistake, so one call will do.
	if !isWithin() {
		return requests
	}
	for i, request := range requests {
		bytes += totalBytes(request.Replacements)
		records += len(request.Replacements)
		if request.FirstRead != nil {
			records += len(*request.FirstRead)
		}
		if request.Turn != nil && request.Turn.Original != nil {
			records += len(request.Turn.Original.ReadSet)
		}
		if !isWithin() {
			return requests[:max(i, 1)]
		}
	}
	return requests
}

func totalBytes(objects [][]byte) (total int) {
	for _, object := range objects {
		total += len(object)
	}
	return total
}

func (a Answer) result() Result {
	switch {
	case a.Accepted != nil:
		return Result{Resolution: *a.Accepted}
	case a.Refused != nil:
		return Result{Err: a.Refused}
	case a.Needs != nil:
		return Result{Err: &Incomplete{Needs: *a.Needs}}
	}
	return Result{Err: a.Mistake}
}

// clipObjects cuts the objects to one byte over the limit, so that the component reports their size
// and does not run out of memory.
func clipObjects(objects [][]byte) [][]byte {
	room := maxClusterBytes
	for i, object := range objects {
		if len(object) > room {
			return append(objects[:i:i], clip(object, room))
		}
		room -= len(object)
	}
	return objects
}
