"""A `qt` module that behaves as PythonQt's does, and refuses what PythonQt refuses or silently gets wrong."""

import enum
import inspect
import sys
import types
from pathlib import PurePath

import numpy as np
import shiboken6
from PySide6 import QtCore, QtGui, QtWidgets


class Constant(int):
    """An enum value, which PythonQt hands over as a plain number."""

    def __new__(cls, member):
        constant = super().__new__(cls, member.value)
        constant._member = member
        return constant

    def __or__(self, other):
        return Constant(self._member | other._member)


def wrap(value):
    if isinstance(value, enum.Enum):
        return Constant(value)
    if isinstance(value, list | tuple):
        return tuple(wrap(item) for item in value)
    return Instance(value) if isinstance(value, shiboken6.Shiboken.Object) else value


def unwrap(value):
    if isinstance(value, Instance):
        return value._object
    if isinstance(value, Constant):
        return value._member
    if isinstance(value, list | tuple):
        return [unwrap(item) for item in value]
    if isinstance(value, PurePath | np.ndarray | np.integer | np.bool_ | np.float32 | types.GeneratorType):
        raise ValueError(f"PythonQt does not convert a {type(value).__name__}")
    if isinstance(value, type({}.keys()) | type({}.values())):
        raise ValueError("PythonQt does not convert a dict view")
    return slot(value) if inspect.isroutine(value) else value


def slot(function):
    """Surplus signal arguments are dropped for functions and methods only, and exceptions are printed, not raised."""
    count = None
    if inspect.isfunction(function) or inspect.ismethod(function):
        code = function.__code__
        if not code.co_flags & inspect.CO_VARARGS:
            count = code.co_argcount - inspect.ismethod(function)

    def call(*arguments):
        try:
            function(*wrap(arguments[:count]))
        except Exception:
            sys.excepthook(*sys.exc_info())

    return call


def method(function):
    def call(*arguments, **keywords):
        if keywords:
            raise ValueError("PythonQt takes no keyword arguments")
        return wrap(function(*unwrap(arguments)))

    return call


class Instance:
    """A Qt object: properties are attributes, other getters are calls, and nothing new can be set on it."""

    __slots__ = ("_object",)

    def __init__(self, target):
        object.__setattr__(self, "_object", target)

    def _has_property(self, name):
        target = self._object
        if not shiboken6.isValid(target):
            raise ValueError(f"Trying to use '{name}' of a destroyed object")
        return isinstance(target, QtCore.QObject) and target.metaObject().indexOfProperty(name) >= 0

    def __getattr__(self, name):
        name = "objectName" if name == "name" and isinstance(self._object, QtCore.QObject) else name
        if self._has_property(name):
            return wrap(self._object.property(name))
        member = getattr(self._object, name)
        if isinstance(member, QtCore.SignalInstance):
            raise AttributeError(f"Connect '{name}' by its signature, which the host can check")
        return method(member) if callable(member) else wrap(member)

    def __setattr__(self, name, value):
        if not self._has_property(name):
            raise AttributeError(f"'{name}' does not exist and creating new attributes on C++ objects is not allowed")
        if value is None or not self._object.setProperty(name, unwrap(value)):
            raise AttributeError(f"Property '{name}' does not accept {value!r}")

    def connect(self, signature, function):
        """PythonQt only warns of a misspelt signal, which here is an error."""
        target = self._object
        if signature in getattr(target, "SIGNALS", {}):
            getattr(target, target.SIGNALS[signature]).connect(slot(function))
        elif target.metaObject().indexOfSignal(signature) >= 0:
            QtCore.QObject.connect(target, QtCore.SIGNAL(signature), slot(function))
        else:
            raise ValueError(f"{type(target).__name__} has no signal {signature}")
        return True

    def __eq__(self, other):
        return isinstance(other, Instance) and self._object == other._object

    def __hash__(self):
        return id(self._object)


class Class:
    """A Qt class: its constructor, static methods and enums."""

    def __init__(self, target):
        self._class = target

    def __call__(self, *arguments, **keywords):
        if self._class is QtGui.QImage and any(isinstance(item, bytes) for item in arguments):
            raise ValueError("PythonQt cannot build a QImage from a buffer")
        return method(self._class)(*arguments, **keywords)

    def __getattr__(self, name):
        member = getattr(self._class, name)
        if isinstance(member, enum.EnumMeta):
            raise AttributeError(f"Name the values of {name} on the class itself, as Qt 5 does")
        return method(member) if callable(member) else wrap(member)

    def __instancecheck__(self, instance):
        return isinstance(unwrap(instance), self._class)


def qt_module(**replacements):
    """Build the module, with the given classes in the place of PySide's."""

    def find(name):
        for source in (types.SimpleNamespace(**replacements), QtCore, QtGui, QtWidgets):
            if name.startswith("Q") and hasattr(source, name):
                return Class(getattr(source, name))
        raise AttributeError(f"module 'qt' has no attribute '{name}'")

    module = types.ModuleType("qt")
    module.__getattr__ = find
    return module
