"""Made-up cards, through the stand-ins that tests/fakes/README.md describes."""
from .processes import BUILD, PATH


class Cards:
    def __init__(self, path, kind, settings=""):
        """`kind` is nvidia, ascend, or ascend-tools for a host without the library."""
        self._path = path
        self.set(settings)
        fakes = BUILD / "fakes" / kind
        search = (
            {"PATH": f"{fakes}:{PATH}"} if kind == "ascend-tools" else {"LD_LIBRARY_PATH": fakes}
        )
        self.env = {"COORD_FAKE_CARDS": path, **search}

    def set(self, settings):
        draft = self._path.with_suffix(".new")
        draft.write_text(settings)
        draft.replace(self._path)
