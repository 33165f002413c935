"""OpenCV opens images and videos in C++, where a step's record wouldn't see them."""

import shims

for name in ("imread", "imreadmulti", "imreadanimation", "imreadWithMetadata", "imcount"):
    shims.opens(f"cv2:{name}", "filename")
