// Package faults plants the mistakes that make real controllers slow, one at a time.
package faults

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "widget/api/v1"
)

type Fault string

const (
	None Fault = "none"
	// Throttled lets the client send only 4 requests a second for each kind.
	Throttled Fault = "throttled"
	// NeedlessWrite patches the status in every reconcile, though nothing has changed.
	NeedlessWrite Fault = "needless-write"
	// HotFunction spends CPU in every reconcile.
	HotFunction Fault = "hot-function"
	// ConflictLoop retries each status write with a stale copy before it uses the fresh one.
	ConflictLoop Fault = "conflict-loop"
	// Quadratic goes through all Widgets in the reconcile of each.
	Quadratic Fault = "quadratic"
)

const (
	hotRounds       = 45_000_000
	roundsPerWidget = 75_000
	staleAttempts   = 5
)

// annotation on a Widget names a fault for its reconciles, in place of the operator's own.
const annotation = "demo.example.com/fault"

// lastChecksum keeps the compiler from dropping the work.
var lastChecksum atomic.Uint64

func Parse(name string) (Fault, error) {
	all := []Fault{None, Throttled, NeedlessWrite, HotFunction, ConflictLoop, Quadratic}
	if !slices.Contains(all, Fault(name)) {
		return None, fmt.Errorf("there is no fault %q; choose one of %v", name, all)
	}
	return Fault(name), nil
}

// Configure changes the settings of the operator's client.
func (f Fault) Configure(config *rest.Config) *rest.Config {
	if f == Throttled {
		config.QPS, config.Burst = 4, 1
	}
	return config
}

// InReconcile runs in every reconcile, and returns how many objects it read.
func (f Fault) InReconcile(ctx context.Context, api client.Client, widget *v1.Widget) (int, error) {
	switch f.of(widget) {
	case NeedlessWrite:
		nothing := client.RawPatch(types.MergePatchType, []byte("{}"))
		return 0, client.IgnoreNotFound(api.Status().Patch(ctx, widget.DeepCopy(), nothing))
	case HotFunction:
		lastChecksum.Store(checksum(widget.Name, hotRounds))
	case Quadratic:
		var all v1.WidgetList
		err := api.List(ctx, &all)
		for _, other := range all.Items {
			lastChecksum.Store(checksum(other.Name, roundsPerWidget))
		}
		return len(all.Items), err
	}
	return 0, nil
}

// BeforeStatusWrite runs when a reconcile has a change to the status.
func (f Fault) BeforeStatusWrite(ctx context.Context, api client.Client, widget *v1.Widget) error {
	if f.of(widget) != ConflictLoop {
		return nil
	}
	for range staleAttempts {
		stale := widget.DeepCopy()
		stale.ResourceVersion = "1"
		if err := api.Status().Update(ctx, stale); !errors.IsConflict(err) {
			return err
		}
	}
	return nil
}

func (f Fault) of(widget *v1.Widget) Fault {
	return cmp.Or(Fault(widget.Annotations[annotation]), f)
}

func checksum(name string, rounds uint64) uint64 {
	sum := uint64(len(name))
	for round := range rounds {
		sum = (sum ^ round) * 1099511628211
	}
	return sum
}
