"""OpenCV opens images and videos in C++, where a step's record wouldn't see them."""

from .._openers import opens


def install() -> None:
    for name in ("imread", "imreadmulti", "imreadanimation", "imreadWithMetadata", "imcount"):
        opens(f"cv2:{name}", "filename")
