// Package v1alpha1 is the older version of Widget, in which `replicas` is called `size`.
package v1alpha1

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/conversion"

	v1 "widget/api/v1"
)

func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(schema.GroupVersion{Group: v1.GroupVersion.Group, Version: "v1alpha1"}, &Widget{})
	return nil
}

type Widget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   WidgetSpec      `json:"spec"`
	Status v1.WidgetStatus `json:"status,omitzero"`
}

type WidgetSpec struct {
	Size  int32  `json:"size"`
	Color string `json:"color,omitempty"`
}

func (w *Widget) ConvertTo(hub conversion.Hub) error {
	to := hub.(*v1.Widget)
	to.ObjectMeta, to.Status = w.ObjectMeta, w.Status
	to.Spec = v1.WidgetSpec{Replicas: w.Spec.Size, Color: w.Spec.Color}
	return nil
}

func (w *Widget) ConvertFrom(hub conversion.Hub) error {
	from := hub.(*v1.Widget)
	w.ObjectMeta, w.Status = from.ObjectMeta, from.Status
	w.Spec = WidgetSpec{Size: from.Spec.Replicas, Color: from.Spec.Color}
	return nil
}

func (w *Widget) DeepCopyObject() runtime.Object {
	out := *w
	w.ObjectMeta.DeepCopyInto(&out.ObjectMeta)
	out.Status.Conditions = slices.Clone(w.Status.Conditions)
	return &out
}
