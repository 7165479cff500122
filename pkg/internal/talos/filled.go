package talos

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	documents "github.com/siderolabs/talos/pkg/machinery/config/config"
	"github.com/siderolabs/talos/pkg/machinery/config/types/v1alpha1"
)

// checkFilled refuses the empty items and entries that decode to nil, which machinery and Talos itself would follow.
func checkFilled(document documents.Document) error {
	path := document.Kind()
	if _, isMain := document.(*v1alpha1.Config); isMain {
		path = ""
	}
	if empty := nilsIn(path, reflect.ValueOf(document)); len(empty) > 0 {
		return fmt.Errorf("%s is empty; fill it in or remove it", strings.TrimPrefix(slices.Min(empty), "."))
	}
	return nil
}

func nilsIn(path string, v reflect.Value) (found []string) {
	member := func(path string, v reflect.Value) {
		if v.Kind() == reflect.Pointer && v.IsNil() {
			found = append(found, path)
		}
		found = append(found, nilsIn(path, v)...)
	}
	switch v.Kind() {
	case reflect.Pointer:
		return nilsIn(path, v.Elem())
	case reflect.Struct:
		for field, value := range v.Fields() {
			switch tag := field.Tag.Get("yaml"); {
			case tag == ",inline":
				found = append(found, nilsIn(path, value)...)
			case tag != "":
				key, _, _ := strings.Cut(tag, ",")
				found = append(found, nilsIn(path+"."+key, value)...)
			}
		}
	case reflect.Slice:
		for i := range v.Len() {
			member(fmt.Sprintf("%s[%d]", path, i), v.Index(i))
		}
	case reflect.Map:
		for key, value := range v.Seq2() {
			member(fmt.Sprintf("%s.%v", path, key), value)
		}
	}
	return found
}
