"""Lightning's argument parser, with configs found by name and short errors raised, not printed."""

import re
from argparse import Action
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import fields
from pathlib import Path
from typing import Any, NoReturn

from jsonargparse import Namespace
from pytorch_lightning.cli import LightningArgumentParser

from uvl.callbacks import EvaluationSettings
from uvl.training.configs.errors import CLASS_KEYS, SettingError, bad_value, causes, unknown_key
from uvl.training.configs.files import find_config, read_config
from uvl.training.settings import RunSettings

CONFIG_FLAGS = "--config", "-c"
NESTED_FLAG = re.compile(r"(--model\.(?:init_args\.)?(?!init_args)\w+)\.(\w+)")
NOTHING_CHOSEN = "no method or no data set is chosen; give a config, such as --config scae_mnist"

# Each class in a config has a parser of its own. Where a setting may have several types,
# jsonargparse keeps only the text of that parser's error, so the error is also put here.
_inner_errors: ContextVar[list[Any]] = ContextVar("inner_errors")


class Parser(LightningArgumentParser):
    """A parser that raises a `SettingError` for a bad setting, and passes on a class's errors."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        kwargs["exit_on_error"] = False
        super().__init__(*args, **kwargs)

    def parse_path(self, path: Any, *args: Any, **kwargs: Any) -> Namespace:
        return self.parse_string(read_config(Path(path)), path, *args, **kwargs)

    def instantiate(self, namespace: Namespace, *args: Any, **kwargs: Any) -> Namespace:
        kwargs["instantiators"] = [*(kwargs.get("instantiators") or []), (_build, object, True)]
        with _passed_on(), _collected() as inner:
            try:
                return super().instantiate(namespace, *args, **kwargs)
            except ValueError:
                if not inner:
                    raise
            raise inner[0]

    def validate(self, namespace: Namespace, *args: Any, **kwargs: Any) -> None:
        try:
            super().validate(namespace, *args, **kwargs)
        except KeyError as error:
            raise self._first_unknown(namespace) or error from None
        except TypeError:
            if any(key in self._keys and namespace.get(key) is None for key in ("model", "data")):
                raise SettingError("", NOTHING_CHOSEN) from None
            raise
        # jsonargparse takes an empty value for one not given, and checks no type.
        for action in self._actions:
            if namespace.get(action.dest, ...) is not None:
                continue
            if any(key.startswith(f"{action.dest}.") for key in self._keys):
                raise SettingError(action.dest, " has no settings under it; add one, or remove it")
            if action.default is not None:
                self._check_value_key(action, None, action.dest, namespace)

    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        ours = (cause for cause in causes(ex) if isinstance(cause, SettingError))
        with _passed_on():
            raise next(ours, SettingError("", f": {message}")) from None

    @property
    def _keys(self) -> list[str]:
        return [action.dest for action in self._actions if not action.dest.endswith(".help")]

    def _first_unknown(self, namespace: Namespace) -> SettingError | None:
        typed = tuple(f"{flag.dest}." for flag in self._actions if hasattr(flag, "_typehint"))
        given = (key for key, _ in namespace.items() if not key.endswith("__"))
        unknown = [key for key in given if key not in self._keys and not key.startswith(typed)]
        unknown.sort(key=CLASS_KEYS.__contains__)  # they land here beside a misspelt one
        return unknown_key(unknown[0], self._keys) if unknown else None

    def _check_value_key(self, action: Action, value: Any, *args: Any, **kwargs: Any) -> Any:
        """Check one entry of a config as jsonargparse does, and explain a failure."""
        with _collected() as inner:
            try:
                return super()._check_value_key(action, value, *args, **kwargs)
            except TypeError as error:
                raise _explained(action, value, error, inner) from None

    def _get_values(self, action: Action, arg_strings: list[str]) -> Any:
        """Note which flag argparse is about to check, so that a failure can name it."""
        self._flag = action, " ".join(arg_strings)
        _inner_errors.get([]).clear()
        return super()._get_values(action, arg_strings)

    def _parse_known_args(self, *args: Any, **kwargs: Any) -> Any:
        with _collected() as inner:
            try:
                namespace, unknown = super()._parse_known_args(*args, **kwargs)
            except SettingError:  # of a whole config, which names its own key
                raise
            except TypeError as error:
                raise _explained(*self._flag, error, inner) from None
        if unknown:
            raise unknown_key(unknown[0].lstrip("-").partition("=")[0], self._keys)
        return namespace, unknown


def _explained(action: Action, value: Any, error: Exception, inner: list[Any]) -> Exception:
    if not hasattr(action, "_typehint"):  # a whole section, whose keys are this parser's own
        ours = (cause for cause in causes(error) if isinstance(cause, SettingError))
        return next(ours, None) or bad_value(action.dest, dict, value, error)
    if inner:
        return inner[0].under(action.dest)
    return bad_value(action.dest, action._typehint, value, error)


def _build(kind: type, /, *args: Any, **kwargs: Any) -> Any:
    with _passed_on():
        return kind(*args, **kwargs)


@contextmanager
def _collected() -> Iterator[list[Any]]:
    token = _inner_errors.set([])
    try:
        yield _inner_errors.get()
    finally:
        _inner_errors.reset(token)


@contextmanager
def _passed_on() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        _inner_errors.get([]).append(error)
        raise


def add_run_flags(parser: LightningArgumentParser, names: Collection[str]) -> None:
    """Add the `evaluation` section, and these fields of `RunSettings` as flags."""
    others = {field.name for field in fields(RunSettings) if field.name not in names}
    parser.add_class_arguments(RunSettings, skip=others, instantiate=False)
    parser.add_class_arguments(EvaluationSettings, "evaluation")


def configs_first(arguments: Sequence[str]) -> list[str]:
    """Resolve config names, and put configs before the flags, so that a flag always wins."""
    configs, flags = [], []
    words: Iterator[str] = iter(arguments)
    for word in words:
        flag, equals, value = word.partition("=")
        if flag in CONFIG_FLAGS:
            configs.append(f"--config={find_config(value if equals else next(words, ''))}")
        elif nested := NESTED_FLAG.fullmatch(flag):
            value = value if equals else next(words, "")
            # jsonargparse would turn the null of a key this deep into the text "None".
            emptied = f'{nested[1]}={{"{nested[2]}": null}}'
            flags.append(emptied if value == "null" else f"{flag}={value}")
        else:
            flags.append(word)
    return configs + flags
