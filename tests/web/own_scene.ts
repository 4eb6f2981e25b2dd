// A client's program, which uses the package as docs/web.md says.

import { PerspectiveCamera, Scene, WebGLRenderer } from "three";
import { createSparkRenderer, VolucapTake } from "volucap-player";

const renderer = new WebGLRenderer();
renderer.setSize(320, 400);
document.body.append(renderer.domElement);
const camera = new PerspectiveCamera(30, 320 / 400);
camera.position.set(0, 0.9, 4);
const scene = new Scene().add(createSparkRenderer({ renderer }));

const take = await VolucapTake.load("take.vgs");
take.rotation.y = Math.PI;
scene.add(take);
take.playback.seek(3);
renderer.setAnimationLoop(() => {
  take.update();
  renderer.render(scene, camera);
});
