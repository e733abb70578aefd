// Package controller keeps `spec.replicas` ConfigMaps for each Widget.
package controller

import (
	"context"
	"fmt"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	v1 "widget/api/v1"
	"widget/internal/faults"
)

// widgetLabel holds the name of a ConfigMap's Widget. The cache is indexed by it.
const widgetLabel = "demo.example.com/widget"

// objectsRead measures the reconciles' work without a clock.
var objectsRead = prometheus.NewCounter(prometheus.CounterOpts{
	Name: "widget_objects_read_total",
	Help: "How many objects the reconciles have read from the cache.",
})

type reconciler struct {
	client.Client
	// The operator's own, from its settings. Every ConfigMap gets it, so that a test can see it.
	greeting string
	fault    faults.Fault
}

func Setup(ctx context.Context, manager ctrl.Manager, workers int, greeting string, fault faults.Fault) error {
	metrics.Registry.MustRegister(objectsRead)
	byWidget := func(child client.Object) []string { return []string{child.GetLabels()[widgetLabel]} }
	if err := manager.GetFieldIndexer().IndexField(ctx, &corev1.ConfigMap{}, widgetLabel, byWidget); err != nil {
		return err
	}
	return ctrl.NewControllerManagedBy(manager).
		For(&v1.Widget{}).
		Owns(&corev1.ConfigMap{}).
		WithOptions(controller.Options{MaxConcurrentReconciles: workers}).
		Complete(&reconciler{manager.GetClient(), greeting, fault})
}

func (r *reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	var widget v1.Widget
	if err := r.Get(ctx, request.NamespacedName, &widget); err != nil || widget.DeletionTimestamp != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	others, err := r.fault.InReconcile(ctx, r.Client, &widget)
	if err != nil {
		return ctrl.Result{}, err
	}
	objectsRead.Add(float64(1 + others))
	if err := r.keepChildren(ctx, &widget); err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{}, client.IgnoreNotFound(r.markReady(ctx, &widget))
}

func (r *reconciler) keepChildren(ctx context.Context, widget *v1.Widget) error {
	var children corev1.ConfigMapList
	err := r.List(ctx, &children, client.InNamespace(widget.Namespace), client.MatchingFields{widgetLabel: widget.Name})
	if err != nil {
		return err
	}
	objectsRead.Add(float64(len(children.Items)))
	surplus := map[string]*corev1.ConfigMap{}
	for i, child := range children.Items {
		surplus[child.Name] = &children.Items[i]
	}
	for i := range widget.Spec.Replicas {
		name := fmt.Sprintf("%s-%d", widget.Name, i)
		if surplus[name] != nil {
			delete(surplus, name)
		} else if err := r.createChild(ctx, widget, name); err != nil {
			return err
		}
	}
	for _, child := range surplus {
		if err := client.IgnoreNotFound(r.Delete(ctx, child)); err != nil {
			return err
		}
	}
	return nil
}

func (r *reconciler) createChild(ctx context.Context, widget *v1.Widget, name string) error {
	child := corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{
			Name:      name,
			Namespace: widget.Namespace,
			Labels:    map[string]string{widgetLabel: widget.Name},
		},
		Data: map[string]string{"color": widget.Spec.Color, "greeting": r.greeting},
	}
	if err := ctrl.SetControllerReference(widget, &child, r.Scheme()); err != nil {
		return err
	}
	// The cache may not show yet what the last round created.
	return client.IgnoreAlreadyExists(r.Create(ctx, &child))
}

func (r *reconciler) markReady(ctx context.Context, widget *v1.Widget) error {
	before := widget.DeepCopy()
	widget.Status.ObservedGeneration, widget.Status.Replicas = widget.Generation, widget.Spec.Replicas
	changed := meta.SetStatusCondition(&widget.Status.Conditions, metav1.Condition{
		Type:               "Ready",
		Status:             metav1.ConditionTrue,
		Reason:             "Reconciled",
		ObservedGeneration: widget.Generation,
	})
	if !changed {
		return nil
	}
	if err := r.fault.BeforeStatusWrite(ctx, r.Client, widget); err != nil {
		return err
	}
	return r.Status().Patch(ctx, widget, client.MergeFrom(before))
}
