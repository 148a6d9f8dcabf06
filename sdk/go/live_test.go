package authz_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"testing"

	authz "celln-authz"
)

// fileReader serves a cluster in which the run team/run is allowed.
type fileReader struct {
	lists int
	// secondList changes the answer to the second read of the policies.
	secondList func([][]byte) ([][]byte, error)
}

func find(kind authz.Kind, name string) (found [][]byte) {
	for _, line := range bytes.Split(must(os.ReadFile("testdata/cluster.jsonl")), []byte("\n")) {
		var object struct {
			Kind     authz.Kind
			Metadata struct{ Name string }
		}
		must(0, json.Unmarshal(line, &object))
		if object.Kind == kind && (name == "" || name == object.Metadata.Name) {
			found = append(found, line)
		}
	}
	return found
}

func (*fileReader) Get(_ context.Context, key authz.ObjectKey) ([]byte, error) {
	return append(find(key.Kind, key.Name), nil)[0], nil
}

func (r *fileReader) List(_ context.Context, kind authz.Kind) ([][]byte, error) {
	if r.lists++; r.lists == 2 && r.secondList != nil {
		return r.secondList(find(kind, ""))
	}
	return find(kind, ""), nil
}

func (*fileReader) Secret(_ context.Context, key authz.ObjectKey, _ authz.SecretPin) (*authz.Secret, error) {
	return &authz.Secret{Namespace: key.Namespace, Name: key.Name, UID: "key-uid"}, nil
}

func resolveThrough(reader *fileReader) error {
	_, err := component.ResolveLive(ctx, reader, authz.StartRequest("team", "run", "c", now))
	return err
}

func TestALiveResolveReadsTwice(t *testing.T) {
	var reader fileReader
	if err := resolveThrough(&reader); err != nil || reader.lists != 2 {
		t.Errorf("%v after %d lists", err, reader.lists)
	}
}

func TestAPolicyThatGoesBetweenTheReadsRefusesTheRun(t *testing.T) {
	err := resolveThrough(&fileReader{secondList: func(all [][]byte) ([][]byte, error) { return all[1:], nil }})
	var denial *authz.Denial
	if !errors.As(err, &denial) {
		t.Error(err)
	}
}

func TestAFailedSecondReadIsNoVerdict(t *testing.T) {
	outage := errors.New("outage")
	err := resolveThrough(&fileReader{secondList: func([][]byte) ([][]byte, error) { return nil, outage }})
	if !errors.Is(err, outage) {
		t.Error(err)
	}
}
