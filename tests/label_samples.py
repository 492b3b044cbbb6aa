"""Small data sets in each format, which all hold the same boxes."""

import json
import pickle
import re

import numpy as np
from PIL import Image, ImageDraw

SIZE = (80, 40)
BOXES = [("cat", (8, 4, 40, 20)), ("dog", (48, 20, 72, 36))]
SHARES = [(0.1, 0.1, 0.5, 0.5), (0.6, 0.5, 0.9, 0.9)]


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def photo(path, shade=0, **options):
    image = Image.new("RGB", SIZE, (shade % 256, shade // 256, 0))
    for (_, box), colour in zip(BOXES, ("orange", "cyan"), strict=True):
        ImageDraw.Draw(image).rectangle(box, colour)
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **options)
    return path


def voc_xml(boxes=BOXES, size=SIZE):
    def bounds(box):
        from_one = [value + 1 for value in box[:2]]
        pairs = zip(("xmin", "ymin", "xmax", "ymax"), [*from_one, *box[2:]], strict=True)
        return "<bndbox>" + "".join(f"<{tag}>{value}</{tag}>" for tag, value in pairs) + "</bndbox>"

    part = f"<part><name>head</name>{bounds((1, 1, 2, 2))}</part>"
    objects = "\n".join(f"<object>{part}<name>{n}</name>{bounds(b)}</object>" for n, b in boxes)
    return (
        "<annotation><filename>renamed.jpg</filename><path>/gone/renamed.jpg</path>\n"
        f"<size><width>{size[0]}</width><height>{size[1]}</height></size>\n{objects}</annotation>"
    )


def voc(root, count=3):
    for index in range(count):
        photo(root / f"JPEGImages/{index}.png", index)
        write(root / f"Annotations/{index}.xml", voc_xml())
    return root


def instances(count, name="{}.png"):
    annotations = [
        {
            "id": 100 * image + kind,
            "image_id": image,
            "category_id": kind,
            "iscrowd": 0,
            "bbox": [left, top, right - left, bottom - top],
        }
        for image in range(count)
        for kind, (_, (left, top, right, bottom)) in zip((17, 90), BOXES, strict=True)
    ]
    images = [
        {"id": i, "file_name": name.format(i), "width": 80, "height": 40} for i in range(count)
    ]
    categories = [{"id": 90, "name": "dog"}, {"id": 17, "name": "cat"}]
    return {"images": images, "annotations": annotations, "categories": categories}


def coco(root, count=3):
    for index in range(count):
        photo(root / f"train2017/{index}.png", index)
    write(root / "annotations/instances_train2017.json", json.dumps(instances(count)))
    write(root / "annotations/captions_train2017.json", '{"annotations": [{"caption": "x"}]}')
    return root


def coco_text(root, count=3):
    content = instances(count)
    for index in range(count):
        photo(root / f"{index}.png", index)
    tables = {
        "imgs": {str(image["id"]): image | {"set": "train"} for image in content["images"]},
        "anns": {str(a["id"]): a | {"legibility": "legible"} for a in content["annotations"]},
    }
    tables["anns"]["5"] = {"image_id": 0, "bbox": [1, 1, 3, 3], "legibility": "illegible"}
    write(root / "cocotext.v2.json", json.dumps(tables))
    return root


def refcoco(root, splits=("train", "train", "val", "testA", "testA", "testB")):
    """RefCOCO's real layout, with a text pickle as Python 2 wrote them."""
    name = "COCO_train2014_{:012}.jpg"
    content = instances(len(splits), name)
    refs = []
    for annotation in content["annotations"]:
        image = annotation["image_id"]
        photo(root / "images/mscoco/images/train2014" / name.format(image), 40 * image)
        text = "left cat" if annotation["category_id"] == 17 else "the dog"
        refs.append(
            {
                "ref_id": len(refs),
                "ann_id": annotation["id"],
                "image_id": image,
                "split": splits[image],
                "file_name": name.format(image).replace(".", f"_{len(refs)}."),
                "sentences": [{"raw": text.upper(), "sent": text, "tokens": text.split()}],
            }
        )
    python_2 = re.sub(rb"(?m)^([(as]*)V(.*)$", rb"\1S'\2'", pickle.dumps(refs, 0))
    write(root / "refcoco/instances.json", json.dumps(content))
    write(root / "refcoco/refs(google).p", pickle.dumps(refs[:2], 2))
    return write(root / "refcoco/refs(unc).p", python_2)


def image_list(root, count=3):
    names = [f"../my photos/photo {index}.png" for index in range(count)]
    boxes = np.empty(count, object)
    for index, name in enumerate(names):
        photo(root / name[3:], index)
        boxes[index] = [(box[:2], tuple(map(np.int64, box[2:]))) for _, box in BOXES]
    write(root / "labels/image_locations.txt", "\n".join(names) + "\n")
    np.save(root / "labels/bounding_boxes.npy", boxes)
    return root / "labels"


def _icdar(root, count, line):
    for index in range(count):
        photo(root / f"Imgs/img_{index}.png", index)
        write(root / f"Gts/gt_img_{index}.txt", "".join(line(*box) for _, box in BOXES))
    return root


def icdar_2013_train(root, count=3):
    return _icdar(root, count, lambda *box: " ".join(map(str, box)) + ' "1 2 3 4"\r\n')


def icdar_2013_test(root, count=3):
    return _icdar(root, count, lambda *box: ", ".join(map(str, box)) + ', "0,6"\r\n')


def icdar_2015(root, count=3):
    return _icdar(
        root, count, lambda a, b, c, d: f"{a},{b + 1},{c},{b},{c - 1},{d},{a},{d},1,000\n"
    )


def yolo(root, count=3):
    for index in range(count):
        photo(root / f"images/train/{index}.png", index)
        write(root / f"labels/train/{index}.txt", "0 0.3 0.3 0.4 0.4\n1 0.75 0.7 0.3 0.4\n")
    photo(root / "images/train/background.png")
    write(
        root / "data.yaml", "path: ../elsewhere\ntrain: images/train\nnames:\n  0: cat\n  1: dog\n"
    )
    return root
