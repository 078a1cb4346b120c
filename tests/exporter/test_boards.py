import pytest

from doctor.exporter import SettingsError, find_board


@pytest.fixture
def own(tmp_path):
    def read(text, name="mine.toml"):
        (tmp_path / name).write_text(text)
        return find_board(str(tmp_path / name))

    return read


def test_a_file_changes_what_it_names_of_the_board_that_it_is_like(own):
    board = own('like = "cortex-m7"\nram = "320KiB"\nflash = 1_000_000')
    assert (board.name, board.ram, board.flash) == ("mine", 320 * 1024, 1_000_000)
    assert board.cpu_flags == find_board("cortex-m7").cpu_flags


def test_a_linux_board_is_two_lines(own):
    board = own('system = "linux-arm64"\ncpu = "cortex-a35"')
    assert (board.cpu_flags, board.emulated_as) == ("-mcpu=cortex-a35", "cortex-a35")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "needs `system` and `cpu`"),
        ("like = 'rpi9'", "like takes one of .*rpi5"),
        ("like = 'rpi5'\nrom = 1", "no key 'rom'; the keys are"),
        ("like = 'rpi5'\nram = 'lots'", "ram takes a size"),
        ("like = 'rpi5'\nfeatures = 'sve'", "features takes a list"),
        ("like = 'rpi5'\nflags = '-mtune=a -fplugin=x.so'", "flags takes options that start"),
        ("like = 'rpi5'\ncpu = '$(shell ls)'", "cpu takes a name"),
        ("like = 'cortex-m4'\nemulator = 'microbit'", "emulator is one of mps2"),
        ("like = 'cortex-m4'\nflash = '64MiB'", "room for 12 MiB"),
        ("like = ", "Invalid value"),
    ],
)
def test_a_mistake_is_named_with_its_file(own, text, message):
    with pytest.raises(SettingsError, match=rf"mine\.toml: .*{message}"):
        own(text)


@pytest.mark.parametrize(("name", "message"), [("rpi5", "rename"), ("my board", "use letters")])
def test_the_files_name_must_do_for_a_board(own, name, message):
    with pytest.raises(SettingsError, match=message):
        own("like = 'rpi5'", f"{name}.toml")
