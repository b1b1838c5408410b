from porthole.ui.keys import declared_bindings as declared_bindings
